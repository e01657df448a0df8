// The user's WarpX: a Python that has pywarpx, or a plain binary.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/posix/process.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::apps {

/// Its functions throw UsageError, with what the user can do.
class WarpxProgram {
 public:
  /// Without --python or --binary it is the first on PATH of python3 with pywarpx and the binary
  /// for `dims`, which is the deck's geometry.dims. A rank of the user's own job is not tried out.
  WarpxProgram(const WarpxOptions& options, std::string dims);

  const Path& path() const { return path_; }
  bool is_python() const { return is_python_; }
  /// Whether its particles are doubles that lie in the host's memory, and we can reach them.
  bool can_read_in_place() const { return can_read_in_place_; }
  bool has_mpi() const { return has_mpi_; }

  /// Runs an empty simulation whose diagnostic goes to our ADIOS2 engine, since WarpX aborts if it
  /// cannot load that. `need` says what the engine is needed for.
  void try_engine(const std::string& need);

  /// The command that runs WarpX with its own `arguments`. `in_place` is for the Python driver.
  std::vector<std::string> command(const std::vector<std::string>& arguments,
                                   const Json& in_place = {}) const;

 private:
  /// Returns why the Python cannot be used, or else the empty text.
  std::string try_python();

  std::string dims_;
  bool is_tried_;
  Path path_;
  bool is_python_ = false;
  bool can_read_in_place_ = false;
  bool has_mpi_ = false;
};

/// The keys that send a diagnostic to our ADIOS2 engine, and the variables that they need.
std::vector<std::string> engine_keys(const std::string& diagnostic);
posix::Environment engine_variables();

}  // namespace jitstager::apps
