// jitstager-chimera STEPS [DIRECTORY]
//
// Output like that of the supernova code CHIMERA: 80 scalars and arrays, about 930 KB a rank. Each
// rank has one radial ray of a two-dimensional grid of angles. It prints how long each step
// blocked. With a directory it writes the same arrays there by collective parallel HDF5, in place
// of a tap.
#include <hdf5.h>
#include <unistd.h>

#include <array>
#include <numeric>
#include <string>

#include "apps/workloads/workload.hpp"

using namespace workload;

namespace {

constexpr int64_t zones = 512;
constexpr useconds_t compute_time = 100000;

struct Variable {
  std::string name;
  Indices shape, offset, count;
  std::vector<double> values;
};

/// 29 scalars, 47 quantities of each zone, and 4 neutrino spectra of 45 values in each zone.
std::vector<Variable> make_variables(const Job& job) {
  std::array<int, 2> grid{};
  MPI_Dims_create(job.ranks, 2, grid.data());
  std::vector<Variable> variables;
  for (int v = 0; v < 80; ++v) {
    Variable variable{(v < 29   ? "scalar_"
                       : v < 76 ? "zone_"
                                : "spectrum_") +
                          std::to_string(v),
                      {1},
                      {0},
                      {1}};
    if (v >= 29)
      variable = {variable.name,
                  {grid[0], grid[1], zones},
                  {job.rank / grid[1], job.rank % grid[1], 0},
                  {1, 1, zones}};
    if (v >= 76) {
      variable.shape.push_back(45);
      variable.offset.push_back(0);
      variable.count.push_back(45);
    }
    variable.values.resize(
        std::reduce(variable.count.begin(), variable.count.end(), 1L, std::multiplies()));
    std::iota(variable.values.begin(), variable.values.end(), v < 29 ? v : v + 1e6 * job.rank);
    variables.push_back(variable);
  }
  return variables;
}

void tap_step(smarttap* tap, int step, const std::vector<Variable>& variables) {
  Job::check(smarttap_begin(tap, step, NAN));
  for (const Variable& variable : variables) {
    declare(tap, variable.name.c_str(), SMARTTAP_F64, variable.shape);
    const smarttap_slab slab = slab_of(variable.offset, variable.count);
    Job::check(smarttap_write(tap, variable.name.c_str(), &slab, variable.values.data()));
  }
  Job::check(smarttap_end(tap, 0));
}

#ifdef H5_HAVE_PARALLEL
/// The file is synced, as a step file is.
void write_step(const std::string& path, const std::vector<Variable>& variables) {
  const auto sizes = [](const Indices& indices) {
    return std::vector<hsize_t>(indices.begin(), indices.end());
  };
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_all_coll_metadata_ops(access, true);
  H5Pset_coll_metadata_write(access, true);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
  const hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
  for (const Variable& variable : variables) {
    const int dimensions = static_cast<int>(variable.shape.size());
    const hid_t whole = H5Screate_simple(dimensions, sizes(variable.shape).data(), nullptr);
    const hid_t own = H5Screate_simple(dimensions, sizes(variable.count).data(), nullptr);
    const hid_t dataset = H5Dcreate2(file, variable.name.c_str(), H5T_NATIVE_DOUBLE, whole,
                                     H5P_DEFAULT, creation, H5P_DEFAULT);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, sizes(variable.offset).data(), nullptr,
                        sizes(variable.count).data(), nullptr);
    if (H5Dwrite(dataset, H5T_NATIVE_DOUBLE, own, whole, transfer, variable.values.data()) < 0)
      MPI_Abort(MPI_COMM_WORLD, 1);
    for (const hid_t id : {dataset, own, whole}) H5Idec_ref(id);
  }
  H5Fflush(file, H5F_SCOPE_GLOBAL);
  for (const hid_t id : {file, transfer, creation, access}) H5Idec_ref(id);
}
#else
void write_step(const std::string& path, const std::vector<Variable>& /*variables*/) {
  std::fprintf(stderr, "Writing %s needs a parallel HDF5.\n", path.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}
#endif

}  // namespace

int main(int count, char** words) {
  if (count < 2 || count > 3) return 2;
  const Job job;
  const std::vector<Variable> variables = make_variables(job);
  smarttap* tap = count == 2 ? job.open("chimera") : nullptr;
  std::vector<double> blocked(std::atoi(words[1]));
  for (int step = 0; step < std::ssize(blocked); ++step) {
    ::usleep(compute_time);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    count == 2 ? tap_step(tap, step, variables)
               : write_step(words[2] + ("/" + std::to_string(step) + ".h5"), variables);
    blocked[step] = MPI_Wtime() - start;
  }
  if (tap != nullptr) Job::check(smarttap_close(tap));
  job.report(blocked);
}
