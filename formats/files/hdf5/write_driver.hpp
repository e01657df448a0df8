// The file driver through which HDF5 writes.
//
// HDF5 does not survive a write that fails while it closes a dataset or a file: it frees the object
// but keeps its identifier, and a later call crashes. So this driver tells HDF5 that every write
// has succeeded, and keeps the failure for us to report. The file is then of no use, and must be
// closed.
//
// It also lets HDF5 make room for bytes that another process will write.
#pragma once

#include <hdf5.h>

#include <optional>
#include <string>

namespace jitstager::files::h5 {

/// Returns the id of this driver, which otherwise behaves as HDF5's default one.
hid_t write_driver();

/// The message for the first failed write of a file that is still open.
std::optional<std::string> failure_of_open_files();
/// The same for the file that was closed last. It is given only once.
std::optional<std::string> take_failure_of_closed_file();

/// Returns `size` bytes to give HDF5, which the driver will not write. It only notes their offset.
const void* placeholder_bytes(size_t size);
/// Where HDF5 has last put those bytes. It is given only once.
std::optional<uint64_t> take_placeholder_offset();

}  // namespace jitstager::files::h5
