// The user's own LAMMPS binary, as its `-help` describes it.
#pragma once

#include "apps/tools/launch/mpi_job.hpp"

namespace jitstager::apps {

/// Returns what `make` returns, and keeps that in the cache under `name`. The ranks of one job take
/// turns, so that only the first calls `make`. What is older than `max_age` seconds is made again.
std::string once_per_job(const std::string& name, double max_age,
                         const std::function<std::string()>& make);
Path lammps_cache();

struct LammpsBinary {
  /// Throws UsageError unless `name` is a LAMMPS that runs. `is_one_of_many` says that the other
  /// ranks of a job are asking the same.
  LammpsBinary(const std::string& name, bool is_one_of_many);

  bool is_serial() const { return mpi.find("STUBS") != std::string::npos; }
  /// The mpirun of the binary's own MPI. Throws UsageError if there is none beside it or on PATH.
  MpiLauncher find_launcher() const;

  Path path;
  std::string help;
  std::string version;  ///< As in "22 Jul 2025".
  int date = 0;         ///< The same as 20250722.
  std::string mpi;
  std::string integer_sizes;  ///< The macro that chooses them, such as LAMMPS_SMALLBIG.
  bool has_plugin_package = false;
};

/// Finds a date such as "22 Jul 2025" in the text, and returns it as 20250722; or 0.
int lammps_date(const std::string& text);

}  // namespace jitstager::apps
