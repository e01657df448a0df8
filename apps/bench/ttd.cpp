// `bench ttd`: the time-to-data experiments of the data services thesis, with LAMMPS for its WARP.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "apps/bench/melt.hpp"

namespace jitstager::apps {
namespace {

using files::StepSummary;
using files::Timing;
using Steps = std::vector<StepSummary>;
using Words = Melt::Words;

constexpr int outputs = 25;
constexpr int metered_outputs = 20;
constexpr double model_ranks = 100'000;
constexpr double model_atoms = 32'000;  ///< On each rank.

template <class Figure>
Times each(const Steps& steps, const Figure& figure) {
  Times values(steps.size());
  std::ranges::transform(steps, values.begin(), [&figure](const StepSummary& step) {
    return std::invoke(figure, step.timing.value());
  });
  return values;
}

double sum(const Times& values) { return std::reduce(values.begin(), values.end()); }
double residency(const Timing& timing) { return timing.pulled + timing.processed + timing.stored; }

class Experiments {
 public:
  explicit Experiments(bool quick) : melt_(quick ? 25 : 40) {}

  /// The kept fraction cycles from step to step.
  Rows marshalling() {
    Rows rows;
    for (const char* strategy : {"fused", "two-pass"}) {
      const Steps steps = run(
          {"-e", "x < step.lo[0] + (step.hi[0] - step.lo[0]) * (step.index % 5 / 4.0 * 1.2 - 0.1)",
           "--strategy", strategy, "--placement", "tap"});
      for (size_t kind = 0; kind < 5; ++kind) {
        Steps alike;
        for (size_t s = kind + 5; s < steps.size(); s += 5) alike.push_back(steps[s]);
        const double kept = 100.0 * static_cast<double>(alike[0].records_out) / melt_.atoms();
        rows.push_back(
            in_milliseconds(fmt::format("marshalling, {}, keeping {:.0f}%", strategy, kept),
                            each(alike, &Timing::blocked), "blocked"));
      }
    }
    return rows;
  }

  Rows operators() {
    Rows rows;
    for (const char* name : {"plain", "box-filtered", "tagged", "sampled"}) {
      const Steps& steps = measured(name, "tap");
      const Times shares = each(steps, [](const Timing& t) {
        return 100 * t.blocked / (t.since_interval - t.time_to_data);
      });
      rows.push_back(in_milliseconds(name, each(steps, &Timing::blocked), "blocked"));
      rows.push_back({name,
                      median(shares),
                      "% blocked, with an output every 4 steps",
                      {},
                      {},
                      false,
                      quartiles(shares)});
      rows.push_back(
          {name, 1000 * in_threads_.at({name, "tap"}), "ms of CPU in the tap's threads"});
    }
    rows.push_back(share_of("box-filtered", each(measured("box-filtered", "tap"), &Timing::blocked),
                            each(measured("plain", "tap"), &Timing::blocked),
                            "x as long blocked as plain", 0.8));
    const double plain_cpu = in_threads_.at({"plain", "tap"});
    rows.push_back({"tagged", in_threads_.at({"tagged", "tap"}) / plain_cpu,
                    "x the CPU of plain in the tap's threads", 1000 * plain_cpu, 2});
    const double plain = sum(each(measured("plain", "tap"), residency));
    rows.push_back({"staging time of 25 outputs, box-filtered",
                    plain / sum(each(measured("box-filtered", "tap"), residency)),
                    "x less than plain",
                    1000 * plain,
                    {},
                    true});
    return rows;
  }

  Rows placements() {
    Rows rows;
    for (const char* op : {"box-filtered", "tagged"}) {
      for (const std::string placement : {"tap", "stager", "post"}) {
        const Steps& steps = measured(op, placement);
        const std::string name = fmt::format("{} at {}", op, placement);
        // After the run, the stagers have held only plain steps.
        const Steps& staged = placement == "post" ? measured("plain", "tap") : steps;
        Times cpu = each(steps, &Timing::stager_cpu);
        for (size_t s = 0; placement == "post" && s < cpu.size(); ++s)
          cpu[s] += staged.at(s).timing->stager_cpu;
        rows.insert(
            rows.end(),
            {in_milliseconds(name, each(staged, residency), "in the stagers"),
             in_milliseconds(name, each(steps, &Timing::time_to_data), "to data"),
             in_milliseconds(name, cpu, "of CPU outside the simulation"),
             {name, 1000 * in_threads_.at({op, placement}), "ms of CPU in the tap's threads"}});
      }
    }
    return rows;
  }

  /// Without forces, four ranks give output as fast as their taps take it.
  Rows intake() {
    Rows rows;
    for (const int stagers : {1, 2, 4}) {
      const Steps steps = run({"--taps", "4", "--stagers", std::to_string(stagers)},
                              "pair_style none\natom_modify sort 0 0\n", 1);
      const double megabytes = static_cast<double>(steps[1].bytes_moved * (steps.size() - 1)) / 1e6;
      const Timing& last = *steps.back().timing;
      const double until_last = *last.began - *steps[1].timing->began;
      const std::string name = fmt::format("4 taps, {} stagers", stagers);
      rows.push_back({name, megabytes / (until_last + last.blocked), "MB/s output"});
      rows.push_back(
          {name, megabytes / (until_last + last.time_to_data), "MB/s taken in and stored"});
    }
    return rows;
  }

  /// Each stager is taken to have a core, a link and a disk like this host's to itself. The three
  /// work at once, so the slowest sets the shortest interval between outputs. Stager 0 also hears
  /// from each of its children in the tree, which is taken to cost as much as a block.
  Rows model() {
    const Steps& plain = measured("plain", "tap");
    const Steps& filtered = measured("box-filtered", "tap");
    // The difference leaves out what a step costs whatever its size, such as the sync.
    const auto per_atom = [&](double Timing::* part) {
      return (median(each(plain, part)) - median(each(filtered, part))) /
             static_cast<double>(plain.back().records_out - filtered.back().records_out);
    };
    const double per_block = cpu_per_block();
    Rows rows = {{"a stager's CPU time", 1000 * per_block, "ms for each block"}};
    for (const double kept : {1.0, 0.1, 0.01}) {
      for (const double taps : {256, 512}) {
        const double stagers = std::ceil(model_ranks / taps);
        const double atoms = taps * model_atoms * kept;
        const auto [seconds, bottleneck] =
            std::max({std::pair((taps + std::ceil(std::log2(stagers))) * per_block +
                                    atoms * per_atom(&Timing::stager_cpu),
                                "stager 0's CPU"),
                      {atoms * per_atom(&Timing::pulled), "a stager's link"},
                      {atoms * per_atom(&Timing::stored), "a stager's own disk"}});
        rows.push_back(
            {fmt::format("MODEL: 100,000 ranks, {} stagers of {} taps, keeping {:g}%", stagers,
                         taps, 100 * kept),
             seconds, fmt::format("s between outputs at least; first bottleneck: {}", bottleneck)});
      }
    }
    return rows;
  }

 private:
  Steps run(Words options, const std::string& first = "", int every = 4) {
    options.insert(options.end(), {"--transport", "fabric", "--when-late", "wait"});
    const std::string rest = melt_.metered(fmt::format("run {} pre no", every * metered_outputs));
    melt_.run(fmt::format("{}fix 1 all nve\nfix atoms all smarttap {} {}\nrun {}\n{}", first, every,
                          Melt::columns, every * (outputs - 1 - metered_outputs), rest),
              options);
    return melt_.steps();
  }

  const Steps& measured(const std::string& op, const std::string& placement) {
    Steps& steps = measured_[{op, placement}];
    if (!steps.empty()) return steps;
    Words options = melt_.options_for(op);
    options.insert(options.end(), {"--placement", placement});
    steps = run(options);
    in_threads_[{op, placement}] = melt_.metered_seconds().other_threads / metered_outputs;
    return steps;
  }

  static double cpu_per_block() {
    Melt small(8);
    const auto cpu_with = [&small](int taps) {
      small.run(fmt::format("fix atoms all smarttap 20 {}\nrun 480", Melt::columns),
                {"--taps", std::to_string(taps), "--transport", "fabric"});
      const Steps steps = small.steps();
      return sum(each({steps.begin() + 5, steps.end()}, &Timing::stager_cpu)) / (outputs - 5);
    };
    return std::max(0.0, (cpu_with(16) - cpu_with(1)) / 15);
  }

  Melt melt_;
  std::map<std::pair<std::string, std::string>, Steps> measured_;
  /// The CPU seconds of the tap's own threads, for each output of those runs.
  std::map<std::pair<std::string, std::string>, double> in_threads_;
};

}  // namespace

Rows bench_ttd(const Options& options) {
  if (!Melt::is_available()) return {};
  Experiments all(options.quick);
  const auto part = [&all](Rows (Experiments::*measure)()) {
    return std::bind_front(measure, &all);
  };
  return run_parts(options, {{"marshalling", part(&Experiments::marshalling)},
                             {"operators", part(&Experiments::operators)},
                             {"placements", part(&Experiments::placements)},
                             {"intake", part(&Experiments::intake)},
                             {"model", part(&Experiments::model)}});
}

}  // namespace jitstager::apps
