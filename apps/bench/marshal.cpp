// `bench marshal`: how long the tap blocks the simulation, beside C written by hand and memcpy.
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "apps/bench/peers/compiled.hpp"
#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

Atoms atoms_of(size_t megabytes) { return Atoms(megabytes * 1'000'000 / Atoms::bytes_each); }

/// A tap that makes steps faster than a real stager stores them. It must come first, so that
/// loading the compiler and libfabric is counted.
Row measure_memory(stager::KernelCache& kernels) {
  constexpr uint64_t budget = 128;
  Atoms atoms = atoms_of(40);
  atoms.place(1, false);
  const double before = memory_of(::getpid());
  double peak = 0;
  TappedRun run(Atoms::box_filter(), {.when_late = wire::WhenLate::wait, .memory = budget << 20},
                kernels);
  for (int step = 0; step < 20; ++step) {
    run.step(atoms);
    peak = std::max(peak, memory_of(::getpid()));
  }
  return {fmt::format("tap's memory at a budget of {} MiB", budget),
          peak - before,
          "MiB",
          {},
          budget + 64};
}

class Marshalling {
 public:
  Marshalling(stager::KernelCache& kernels, int rounds)
      : rounds_(rounds),
        fused_(Atoms::box_filter(), TappedRun::unsent(wire::Strategy::fused), kernels),
        two_pass_(Atoms::box_filter(), TappedRun::unsent(wire::Strategy::two_pass), kernels) {}

  void measure(size_t megabytes, Rows& rows) {
    Atoms atoms = atoms_of(megabytes);
    const wire::Table kept = room_for(atoms);
    std::vector<char> copy(atoms.id.size() * Atoms::bytes_each);
    for (const bool clustered : {false, true}) {
      for (const int percent : {1, 10, 50, 90, 100}) {
        std::string name = fmt::format("{} MB, {}, {}%", megabytes,
                                       clustered ? "clustered" : "scattered", percent);
        progress_.update([&] { return name; });
        atoms.place(percent / 100.0, clustered);
        TimedCases cases = {[&] { return time_of([&] { atoms.copy_to(copy.data()); }); },
                            [&] { return two_pass_.blocked(atoms); },
                            [&] { return fused_.blocked(atoms); }};
        add_filters_by_hand(atoms, kept, cases);
        const auto times = median_times(cases, rounds_);
        const double by_hand = *std::min_element(times.begin() + 3, times.end());
        rows.push_back({name, times[2] / by_hand, "x hand-written C", 1000 * by_hand, 1.15});
        rows.push_back({name, times[2] / times[0], "x memcpy", 1000 * times[0],
                        percent == 10 ? std::optional(0.7) : std::nullopt});
        rows.push_back({name, times[2] / times[1], "x filter-then-marshal", 1000 * times[1]});
      }
    }
  }

 private:
  int rounds_;
  TappedRun fused_;
  TappedRun two_pass_;
  ProgressLine progress_;
};

/// The same kernel with and without the sandbox's run-time checks. It also proves that the kernel
/// does the work that the hand-written loops do.
Row measure_sandbox(int rounds) {
  Atoms atoms = atoms_of(40);
  atoms.place(0.1, false);
  const std::vector<const char*> bases = atoms.bases();
  const wire::Table kept = room_for(atoms);
  const size_t expected = filters_by_hand()[0](atoms.arrays(), 0, 1, columns_of(kept));
  std::vector<std::function<double()>> cases;
  for (const bool checked : {true, false}) {
    const jit::KernelPlan plan{
        .op = Atoms::box_filter(), .layout = atoms.layout(), .checked = checked};
    const auto kernel = std::make_shared<jit::Kernel>(jit::provider().compile(plan), plan);
    cases.emplace_back([&, kernel, arguments = jit::bind(kernel->compilation().parameters, {})] {
      jit::Scratch scratch;
      jit::Progress progress;
      const double seconds = time_of([&] {
        kernel->run({0, {}, arguments}, bases, atoms.id.size(), kept.columns, INFINITY, scratch,
                    progress);
      });
      if (progress.kept != expected) throw Error("the kernel and the hand-written loop disagree");
      return seconds;
    });
  }
  const auto times = median_times(cases, 20 * rounds);
  return {"sandboxed box filter", times[0] / times[1], "x unchecked", 1000 * times[1], 1.03};
}

}  // namespace

Rows bench_marshal(const Options& options) {
  const int rounds = options.quick ? 7 : 21;
  stager::KernelCache kernels;
  const Row memory = measure_memory(kernels);
  Rows rows;
  Marshalling marshalling(kernels, rounds);
  for (const size_t megabytes : {40, 200}) marshalling.measure(megabytes, rows);
  rows.insert(rows.end(), {measure_sandbox(rounds), memory});
  return rows;
}

}  // namespace jitstager::apps
