// jitstager-peer-hdf5 ATOMS DIRECTORY: a Peer that writes a file of all atoms through MPI-IO, and
// answers with the seconds that it blocked, without and with a sync.
#include <fcntl.h>
#include <fmt/format.h>
#include <hdf5.h>

#include <iostream>

#include "apps/bench/atoms.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/file.hpp"

using namespace jitstager;

namespace {

void write_atoms(const apps::Atoms& atoms, const Path& path) {
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_alignment(access, 0, 1 << 20);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  const auto write = [&](const char* name, hid_t type, const auto& values) {
    const hsize_t size = values.size();
    const hid_t space = H5Screate_simple(1, &size, nullptr);
    const hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    if (H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) < 0)
      MPI_Abort(MPI_COMM_WORLD, 1);
    for (const hid_t id : {dataset, space}) H5Idec_ref(id);
  };
  write("id", H5T_NATIVE_INT64, atoms.id);
  write("type", H5T_NATIVE_INT32, atoms.type);
  write("x", H5T_NATIVE_DOUBLE, atoms.x);
  write("v", H5T_NATIVE_DOUBLE, atoms.v);
  write("pe", H5T_NATIVE_DOUBLE, atoms.pe);
  for (const hid_t id : {file, creation, access}) H5Idec_ref(id);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  MPI_Init(nullptr, nullptr);
  apps::Atoms atoms(std::stoul(words[1]));
  atoms.place(1, false);
  int step = 0;
  for (std::string line; std::getline(std::cin, line);) {
    const Path path = Path(words[2]) / fmt::format("{}.h5", step++);
    const double start = posix::steady_time();
    write_atoms(atoms, path);
    const double closed = posix::steady_time();
    posix::File(path, O_RDONLY).sync();
    std::cout << closed - start << ' ' << posix::steady_time() - start << std::endl;
  }
  MPI_Finalize();
}
