// Getting a step to a reader, a file or a stager, beside ADIOS2, HDF5 and bare libfabric.
#include <fmt/format.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <unistd.h>

#include <future>

#include "apps/bench/peers/peer.hpp"
#include "apps/bench/peers/peers.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/domain.hpp"
#include "stager/live/subscription.hpp"

namespace jitstager::apps {
namespace {

const wire::TapSettings in_the_tap{.placement = wire::Placement::tap,
                                   .when_late = wire::WhenLate::wait};

Path adios2_program() { return posix::installed_path("libexec/jitstager-peer-adios2"); }

bool has_adios2() {
  if (std::filesystem::exists(adios2_program())) return true;
  warn("ADIOS2 is left out, as this build has none; `./dev bench` installs it with micromamba");
  return false;
}

std::shared_ptr<Peer> start_adios2(const std::string& role, const Path& name,
                                   const std::string& parameters) {
  return std::make_shared<Peer>(posix::Command{
      .arguments = {adios2_program(), role, std::to_string(PeerSetup::atoms), name, parameters}});
}

/// A virtual machine may give its free pages back to the host, and a file's pages would then cost
/// many times a copy. Those that have just been freed are still there.
void warm_free_pages() {
  const posix::Mapping pages(4 * PeerSetup::atoms * Atoms::bytes_each);
  std::fill_n(pages.data(), pages.size(), 1);
}

/// One large block, read in slices as the stagers read it, while both ends poll.
class BareRead {
 public:
  explicit BareRead(size_t bytes)
      : from_(bytes, 1),
        into_(bytes),
        source_("", posix::loopback),
        reader_("", posix::loopback),
        offered_(source_.register_for_peers(from_.data(), bytes)),
        room_(reader_.register_locally(into_.data(), bytes)) {
    fi_av_insert(reader_.peers(), source_.address().data(), 1, &peer_, 0, nullptr);
  }

  double time() {
    const std::jthread progress([this](const std::stop_token& stop) {
      for (fi_cq_msg_entry entry{}; !stop.stop_requested();)
        fi_cq_read(source_.completions(), &entry, 1);
    });
    return time_of([this] { read(); });
  }

 private:
  void read() {
    constexpr size_t slice = 4 << 20;
    std::vector<fi_context2> contexts((into_.size() + slice - 1) / slice);
    for (size_t posted = 0, done = 0; done < contexts.size();) {
      const size_t at = posted * slice;
      const ssize_t result =
          posted == contexts.size()
              ? -FI_EAGAIN
              : fi_read(reader_.endpoint(), &into_[at], std::min(slice, into_.size() - at),
                        room_.descriptor(), peer_, offered_.address + at, offered_.key,
                        &contexts[posted]);
      posted += counted(result == 0 ? 1 : result, "fi_read");
      fi_cq_msg_entry entry{};
      done += counted(fi_cq_read(reader_.completions(), &entry, 1), "fi_cq_read");
    }
  }

  static size_t counted(ssize_t result, const char* call) {
    if (result == -FI_EAGAIN) return 0;
    transport::check_fabric(result, call);
    return result;
  }

  std::vector<char> from_;
  std::vector<char> into_;
  transport::Domain source_;
  transport::Domain reader_;
  transport::Registration offered_;
  transport::Registration room_;
  fi_addr_t peer_ = FI_ADDR_NOTAVAIL;
};

}  // namespace

Rows beside_sst(const PeerSetup& setup) {
  if (!has_adios2()) return {};
  Atoms atoms(PeerSetup::atoms);
  atoms.place(0.1, false);
  // Like SST, it stores nothing. A small budget lets the stager reuse its memory after a few steps.
  TappedRun run({.operators = {{"", Atoms::box_filter()}},
                 .taps = in_the_tap,
                 .stager_memory = 256 << 20,
                 .stores = false},
                setup.kernels);
  stager::Subscription subscription({.out = run.directory(), .stream = "atoms"});
  size_t kept = 0;
  TimedCases cases = {[&] {
    subscription.next(0);
    auto arrival = std::async(std::launch::async, [&] {
      const stager::Delivery delivery = subscription.next(60).value();
      kept = delivery.data.records().rows;
      return posix::steady_time();
    });
    const double start = posix::steady_time();
    run.step(atoms);
    return arrival.get() - start;
  }};
  const ScratchDirectory scratch;
  const std::array<const char*, 2> settings = {"SpeculativePreloadMode=OFF",
                                               "SpeculativePreloadMode=ON"};
  for (const bool at_reader : {true, false}) {
    for (const char* parameters : settings) {
      const Path name = scratch.path() / std::to_string(cases.size());
      const std::string all =
          fmt::format("{},ControlInterface=lo,DataInterface=lo,NetworkInterface=lo", parameters);
      cases.emplace_back(
          [&kept, writer = start_adios2(at_reader ? "send" : "filter-and-send", name, all),
           reader = start_adios2(at_reader ? "receive-and-filter" : "receive", name, all)] {
            reader->start_turn();
            const double began = writer->take_turn().at(0);
            const std::vector<double> received = reader->answer();
            require_same_count(received.at(2), kept);
            return received[1] - began;
          });
    }
  }
  time_in_turns(cases, 4);
  const std::vector<Times> times = time_in_turns(cases, 2 * setup.rounds);
  const std::string name = "time to data at a subscriber, 10%";
  run.flush();
  const std::vector<files::StepSummary> steps = run.stored_steps();
  Times blocked;
  Times staged;
  Times fetched;
  for (size_t round = 0; round < times[0].size(); ++round) {
    const files::Timing timing = steps.at(steps.size() - times[0].size() + round).timing.value();
    blocked.push_back(timing.blocked);
    staged.push_back(timing.time_to_data - timing.blocked);
    fetched.push_back(times[0][round] - timing.time_to_data);
  }
  return {speedup(name, times[0], fastest(std::span(times).subspan(1, 2)),
                  "x sooner than SST, filtering at the reader", 8),
          speedup(name, times[0], fastest(std::span(times).subspan(3, 2)),
                  "x sooner than SST, filtering at the writer", 1.8),
          in_milliseconds(name, blocked, "of it in the tap"),
          in_milliseconds(name, staged, "of it in the stager"),
          in_milliseconds(name, fetched, "of it in the subscriber's fetch")};
}

Rows beside_writers(const PeerSetup& setup) {
  Atoms atoms(PeerSetup::atoms);
  atoms.place(1, false);
  TappedRun run({}, in_the_tap, setup.kernels);
  const ScratchDirectory scratch;
  const Peer hdf5(local_mpi_job(1,
                                {posix::installed_path("libexec/jitstager-peer-hdf5"),
                                 std::to_string(PeerSetup::atoms), scratch.path()},
                                scratch));
  Times synced;
  TimedCases cases = {[&] { return run.blocked(atoms); },
                      [&] {
                        warm_free_pages();
                        const std::vector<double> answer = hdf5.take_turn();
                        synced.push_back(answer.at(1));
                        return answer[0];
                      }};
  const bool with_adios2 = has_adios2();
  for (const char* parameters : {"AsyncWrite=false", "AsyncWrite=Naive"}) {
    if (!with_adios2) break;
    const Path name = scratch.path() / fmt::format("{}.bp", cases.size());
    cases.emplace_back(
        [name, peer = start_adios2("bp5", name, parameters), bytes = size_t{0}]() mutable {
          warm_free_pages();
          const std::vector<double> answer = peer->take_turn();
          // As for the others, the step is on the disk before the next turn.
          bytes += PeerSetup::atoms * Atoms::bytes_each;
          for (int tries = 0; tries < 3000 && std::filesystem::file_size(name / "data.0") < bytes;
               ++tries)
            ::usleep(10000);
          ::sync();
          return answer.at(1) - answer[0];
        });
  }
  const std::vector<Times> times = time_in_turns(cases, std::min(setup.rounds, 9));
  synced.erase(synced.begin());
  const std::string name = "blocked, storing everything";
  Rows rows = {speedup(name, times[0], times[1], "x less than parallel HDF5", 4),
               speedup(name, times[0], synced, "x less than parallel HDF5 that syncs")};
  if (with_adios2)
    rows.insert(rows.end(),
                {speedup(name, times[0], times[2], "x less than BP5", 4),
                 speedup(name, times[0], times[3], "x less than BP5 with AsyncWrite", 4)});
  return rows;
}

Rows beside_fi_read(const PeerSetup& setup) {
  const Atoms atoms(PeerSetup::atoms);
  TappedRun run({}, {.transport = wire::Transport::fabric, .when_late = wire::WhenLate::wait},
                setup.kernels);
  BareRead bare(PeerSetup::atoms * Atoms::bytes_each);
  const std::vector<Times> times = time_in_turns({[&] {
                                                    run.blocked(atoms);
                                                    return run.stored_steps().back().timing->pulled;
                                                  },
                                                  [&] { return bare.time(); }},
                                                 setup.rounds);
  return {speedup("one stager's intake over fi_read", times[0], times[1],
                  "x the rate of a bare loop", 0.9)};
}

}  // namespace jitstager::apps
