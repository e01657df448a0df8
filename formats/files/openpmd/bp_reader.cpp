// The asking end of jitstager-read-bp.
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <deque>
#include <regex>

#include "formats/adios2/requests.hpp"
#include "formats/files/openpmd/iteration_reader.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::files {
namespace {

/// The seconds that ADIOS2 may take over one request, such as to read a variable.
constexpr double adios_patience = 3600;

class BpReader : public IterationReader {
 public:
  explicit BpReader(const Path& program) {
    auto [ours, theirs] = posix::socket_pair("jitstager-read-bp");
    socket_ = std::move(ours);
    child_.emplace(posix::Command{
        .arguments = {program},
        .descriptors = {{STDIN_FILENO, theirs.descriptor()}, {STDOUT_FILENO, STDERR_FILENO}},
        .signal_when_orphaned = SIGKILL});
  }

  void open(const Path& path, uint64_t /*unnumbered*/) override {
    ask(adios::OpenFile{path});
    left_.clear();
  }

  std::optional<openpmd::Iteration> next() override {
    while (left_.empty()) {
      ask(adios::NextStep());
      const Json root = from_binary(receive());
      if (root.is_null()) return std::nullopt;
      std::ranges::move(openpmd::iterations_in(root), std::back_inserter(left_));
    }
    openpmd::Iteration iteration = std::move(left_.front());
    left_.pop_front();
    return iteration;
  }

  void read(const openpmd::Entry& dataset, char* into) override {
    size_t bytes = width(dataset.type.value());
    for (const int64_t extent : dataset.shape) bytes *= extent;
    ask(adios::ReadVariable{dataset.name});
    posix::receive_exactly(socket_, into, bytes, adios_patience);
  }

 private:
  std::string receive() const {
    std::optional<std::string> message =
        posix::receive_message(socket_, SIZE_MAX, posix::steady_time() + adios_patience);
    if (!message) throw Error("ADIOS2 has crashed on it, so it may be damaged");
    return std::move(*message);
  }

  template <class Request>
  void ask(const Request& request) const {
    posix::send_message(socket_, wire::to_message(request));
    // ADIOS2 colours its messages, and starts them with the time and its own classes' names.
    static const std::regex decoration("\x1b\\[[0-9;]*m|\\[[^\\]]*\\] |<[^>]*> (: )?|\n");
    if (const std::string failure = receive(); !failure.empty())
      throw Error("ADIOS2 cannot read it: " + std::regex_replace(failure, decoration, ""));
  }

  posix::File socket_;
  std::optional<posix::Child> child_;
  std::deque<openpmd::Iteration> left_;
};

}  // namespace

std::unique_ptr<IterationReader> make_bp_reader() {
  const Path program = posix::installed_path("libexec/jitstager-read-bp");
  if (!std::filesystem::exists(program)) {
    throw UsageError(
        "BP files are read by ADIOS2 2.12, which this JITStager was built without. Build it with "
        "-DADIOS2_DIR=PREFIX/lib/cmake/adios2, or convert them to HDF5 with `openpmd-pipe`");
  }
  return std::make_unique<BpReader>(program);
}

}  // namespace jitstager::files
