#include "formats/files/hdf5/write_driver.hpp"

#include <map>

#include "formats/files/hdf5/node.hpp"

namespace jitstager::files::h5 {
namespace {

struct OpenFile {
  std::string name;
  std::optional<std::string> failure;

  /// Remembers the first failure, and returns success for HDF5.
  herr_t note(herr_t result) {
    if (result < 0 && !failure) failure = "cannot write " + name + ": " + last_cause();
    return 0;
  }
};

struct Driver {
  H5FD_class_t plain{};  ///< The functions of the default driver, which do the work.
  std::map<const H5FD_t*, OpenFile> files;
  std::optional<std::string> failure_of_closed;
  std::string placeholder;
  std::optional<uint64_t> placeholder_offset;
};

/// Never destroyed, as a thread may still be storing a step when the program exits.
Driver& driver() {
  static auto* const only = new Driver;
  return *only;
}

H5FD_t* open_file(const char* name, unsigned flags, hid_t access, haddr_t limit) noexcept {
  H5FD_t* file = driver().plain.open(name, flags, access, limit);
  if (file != nullptr) driver().files[file] = {name};
  return file;
}

herr_t write_bytes(H5FD_t* file, H5FD_mem_t kind, hid_t transfer, haddr_t address, size_t size,
                   const void* bytes) noexcept {
  if (bytes == driver().placeholder.data()) {
    driver().placeholder_offset = address;
    return 0;
  }
  return driver().files[file].note(
      driver().plain.write(file, kind, transfer, address, size, bytes));
}

herr_t set_length(H5FD_t* file, hid_t transfer, hbool_t is_closing) noexcept {
  return driver().files[file].note(driver().plain.truncate(file, transfer, is_closing));
}

/// A network file system may report a full disk only here.
herr_t close_file(H5FD_t* file) noexcept {
  OpenFile closed = std::move(driver().files.extract(file).mapped());
  closed.note(driver().plain.close(file));
  driver().failure_of_closed = std::move(closed.failure);
  return 0;
}

hid_t register_driver() {
  // HDF5 shows a driver's functions only through a file that it has opened.
  const Id access(H5Pcreate(H5P_FILE_ACCESS), "make a property list");
  H5Pset_fapl_sec2(access);
  H5FD_t* sample = H5FDopen("/dev/null", H5F_ACC_RDONLY, access, HADDR_UNDEF);
  check(sample != nullptr ? 0 : -1, "open /dev/null");
  H5FD_class_t ours = driver().plain = *sample->cls;
  H5FDclose(sample);
  ours.terminate = nullptr;
  ours.open = open_file;
  ours.write = write_bytes;
  ours.truncate = set_length;
  ours.close = close_file;
  return Id(H5FDregister(&ours), "register a file driver").release();
}

}  // namespace

hid_t write_driver() {
  static const hid_t registered = register_driver();
  return registered;
}

std::optional<std::string> failure_of_open_files() {
  for (const auto& [handle, file] : driver().files) {
    if (file.failure) return file.failure;
  }
  return std::nullopt;
}

std::optional<std::string> take_failure_of_closed_file() {
  return std::exchange(driver().failure_of_closed, std::nullopt);
}

const void* placeholder_bytes(size_t size) {
  std::string& placeholder = driver().placeholder;
  placeholder.resize(std::max(placeholder.size(), size));
  return placeholder.data();
}

std::optional<uint64_t> take_placeholder_offset() {
  return std::exchange(driver().placeholder_offset, std::nullopt);
}

}  // namespace jitstager::files::h5
