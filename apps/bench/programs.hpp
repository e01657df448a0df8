// Other processes that the benchmarks run or measure.
#pragma once

#include <string>
#include <vector>

namespace jitstager::apps {

/// Private and shared-memory pages of a process, in MiB. Mapped libraries are left out.
double memory_of(int process);

/// Runs this build's `jitstager` with its standard output sent to a file, and likewise its errors
/// if a file is named. Returns the peak resident memory of its largest process, in MiB. Throws
/// Error if it fails.
double run_jitstager(std::vector<std::string> arguments, const std::string& output = "/dev/null",
                     const std::string& errors = "");

std::string python_program();
/// The seconds that a Python script prints; 0 if it cannot be run.
double time_python(std::string_view script, std::vector<std::string> arguments);

}  // namespace jitstager::apps
