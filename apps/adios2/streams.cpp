#include "apps/adios2/streams.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>

namespace jitstager::adios {
namespace {

/// ADIOS2 2.12 passes no communicator to a plugin, even where it is built with MPI, so the
/// launcher's variables are asked.
std::pair<int, int> place_in_job() {
  for (const auto& [rank, ranks] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                    {"PMI_RANK", "PMI_SIZE"},
                                    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    if (std::getenv(rank) != nullptr && std::getenv(ranks) != nullptr)
      return {std::atoi(std::getenv(rank)), std::atoi(std::getenv(ranks))};
  }
  return {0, 1};
}

}  // namespace

Stream& Stream::named(const std::string& name) {
  static auto* const streams = new std::map<std::string, Stream>;
  Stream& stream = (*streams)[name];
  if (stream.tap_ != nullptr) return stream;
  stream.name_ = name;
  const auto [rank, ranks] = place_in_job();
  if (smarttap_open(&stream.tap_, name.c_str(), rank, ranks) != SMARTTAP_OK) {
    stream.warn_once(smarttap_error(stream.tap_));
  } else if (smarttap_active(stream.tap_) == 0 && rank == 0) {
    stream.warn_once(
        "JITSTAGER_OUT is not set, so nothing is written; start the program with `jitstager run`");
  }
  return stream;
}

void Stream::warn_once(const std::string& text) {
  if (warned_.insert(text).second)
    std::fprintf(stderr, "smarttap: warning: stream %s: %s\n", name_.c_str(), text.c_str());
}

void Stream::pass_warning_on() {
  if (const char* warning = smarttap_warning(tap_)) warn_once(warning);
  if (smarttap_stop_requested(tap_) == 0) return;
  if (const char* number = std::getenv("JITSTAGER_STOP_SIGNAL")) {
    if (!std::exchange(has_signalled_, true)) std::raise(std::atoi(number));
  } else {
    warn_once("the program is asked to stop, but goes on, as JITSTAGER_STOP_SIGNAL is not set");
  }
}

}  // namespace jitstager::adios
