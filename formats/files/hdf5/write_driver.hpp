// The file driver through which HDF5 writes.
//
// HDF5 does not survive a write that fails while it closes a dataset or a file: it frees the object
// but keeps its identifier, and a later call crashes. So this driver tells HDF5 that every write
// has succeeded, and keeps the failure for us to report. The file is then of no use, and must be
// closed.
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

}  // namespace jitstager::files::h5
