// `bench feedback`: what global features cost, how soon they come back, and how well the
// specializer chooses.
#include <fmt/format.h>

#include <random>

#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/clock.hpp"

namespace jitstager::apps {
namespace {

constexpr size_t atom_count = 200'000'000 / Atoms::bytes_each;
const wire::TapSettings waiting_tap{.when_late = wire::WhenLate::wait};

wire::Operator expression(const std::string& text) { return {text, "-e", true}; }

template <class Figure>
double median_of(std::span<const files::StepSummary> steps, const Figure& figure) {
  std::vector<double> values(steps.size());
  std::ranges::transform(steps, values.begin(), figure);
  return median(values);
}

/// With one tap, the stager's work on a step lasts from receiving the summary until it has sent the
/// tap the next feature set.
double feature_delay(const files::StepSummary& step) {
  return 1000 * (step.timing->pulled + step.timing->processed + step.timing->deliberated);
}

void measure_quantile(stager::KernelCache& kernels, int rounds, Rows& rows) {
  Atoms atoms(atom_count);
  std::mt19937_64 random(3);
  std::normal_distribution<double> normal(-3, 0.2);
  std::vector<double> energies(2 * atom_count);
  for (double& energy : energies) energy = normal(random);
  // Each step has other values from the same distribution.
  const auto next_step = [&](double shift) {
    const auto first = energies.begin() + static_cast<ptrdiff_t>(random() % atom_count);
    std::transform(first, first + atom_count, atoms.pe.begin(),
                   [shift](double energy) { return energy + shift; });
  };
  TappedRun run(expression("c_pe > global_quantile(c_pe, 0.99)"), waiting_tap, kernels);
  double own_thread = 0;
  const auto step = [&] {
    const double seconds = run.step(atoms);
    const double cpu = posix::cpu_time();
    run.flush();
    own_thread = posix::cpu_time() - cpu;
    return seconds;
  };
  for (int warming = 0; warming < 2; ++warming) next_step(0), step();
  const posix::Mapping copy(atom_count * Atoms::bytes_each);
  std::vector<double> thread_times;
  const auto times = median_times({[&] {
                                     next_step(0);
                                     return time_of([&] { atoms.copy_to(copy.data()); });
                                   },
                                   [&] {
                                     const double seconds = step();
                                     thread_times.push_back(own_thread);
                                     return seconds;
                                   }},
                                  rounds);
  // The distribution now jumps down at every step, out of the window around the last quantile.
  for (int jump = 1; jump <= rounds; ++jump) next_step(-0.5 * jump), step();

  const std::vector<files::StepSummary> steps = run.stored_steps();
  const auto steady = std::span(steps).subspan(3, rounds);
  const auto moved = [](const files::StepSummary& one) {
    return 100.0 * static_cast<double>(one.bytes_moved) / (atom_count * Atoms::bytes_each);
  };
  rows.insert(rows.end(),
              {{"top 1%: blocked", times[1] / times[0], "x memcpy", 1000 * times[0], 0.5},
               {"top 1%: CPU of the tap's own thread", median(thread_times) / times[0], "x memcpy",
                1000 * times[0]},
               {"top 1%: bytes moved", median_of(steady, moved), "%", {}, 2},
               {"features back at the tap", median_of(steady, feature_delay), "ms", {}, 20},
               {"features back at the tap, refined",
                median_of(std::span(steps).last(rounds), feature_delay),
                "ms",
                {},
                100}});
}

/// The three runs take turns, so each one's compute interval is the other two's steps.
void measure_placement(const std::string& name, const wire::Operator& op, size_t count,
                       stager::KernelCache& kernels, int rounds, Rows& rows) {
  Atoms atoms(count);
  atoms.place(0.01, false);
  std::vector<std::unique_ptr<TappedRun>> runs;
  std::vector<std::function<double()>> cases;
  for (const auto placement :
       {wire::Placement::automatic, wire::Placement::tap, wire::Placement::stager}) {
    wire::TapSettings settings = waiting_tap;
    settings.placement = placement;
    settings.kernel_time_limit = 60;
    TappedRun& run = *runs.emplace_back(std::make_unique<TappedRun>(op, settings, kernels));
    run.step(atoms);
    run.flush();
    cases.emplace_back([&run, &atoms] {
      const double seconds = run.step(atoms);
      run.flush();
      return seconds;
    });
  }
  median_times(cases, 4);
  const auto blocked = median_times(cases, rounds);
  std::vector<double> to_data;
  std::vector<double> overhead;
  for (size_t r = 0; r < runs.size(); ++r) {
    const std::vector<files::StepSummary> steps = runs[r]->stored_steps();
    const auto last = std::span(steps).last(rounds);
    to_data.push_back(median_of(last, [](const auto& step) { return step.timing->time_to_data; }));
    overhead.push_back(blocked[r] / median_of(last, [](const auto& step) {
                         return step.timing->since_interval - step.timing->time_to_data;
                       }));
  }
  // The best is the sooner of those within the default --max-overhead, or else the less blocking.
  const auto rank = [&](size_t r) {
    return overhead[r] <= 0.05 ? std::pair(0, to_data[r]) : std::pair(1, blocked[r]);
  };
  const size_t best = rank(1) < rank(2) ? 1 : 2;
  const std::string title =
      fmt::format("auto, {} (best: {}; chose: {})", name, best == 1 ? "tap" : "stager",
                  runs[0]->stored_steps().back().placement);
  rows.insert(rows.end(), {{title + ": blocked", blocked[0] / blocked[best], "x best",
                            1000 * blocked[best], 1.1},
                           {title + ": time to data", to_data[0] / to_data[best], "x best",
                            1000 * to_data[best], 1.1}});
}

/// Each strategy on the data that the specializer would choose it for.
void measure_strategies(stager::KernelCache& kernels, int rounds, Rows& rows) {
  Atoms atoms(atom_count);
  const std::vector<const char*> bases = atoms.bases();
  const wire::Table kept = wire::Table::allocate(atoms.layout().columns, atom_count);
  using enum wire::Strategy;
  for (const auto& [strategy, fraction] : {std::pair(sparse, 0.01),
                                           {sparse, 0.04},
                                           {dense, 0.5},
                                           {dense, 0.9},
                                           {clustered, 0.1},
                                           {clustered, 0.5}}) {
    atoms.place(fraction, strategy == clustered);
    const wire::NamedArguments bounds{{"lo", 0}, {"hi", std::bit_cast<uint64_t>(1.0)}};
    std::vector<std::function<double()>> cases;
    for (const wire::Variant& variant : {wire::Variant{}, wire::Variant{strategy, bounds}}) {
      cases.emplace_back([&, kernel = kernels.kernel(
                                 jit::plan_for(Atoms::box_filter(), atoms.layout(), variant))] {
        const jit::Arguments arguments = jit::bind(kernel->compilation().parameters, {});
        jit::Scratch scratch;
        jit::Progress progress;
        return time_of([&] {
          kernel->run({0, {}, arguments}, bases, atom_count, kept.columns, INFINITY, scratch,
                      progress);
        });
      });
    }
    const auto times = median_times(cases, rounds);
    rows.push_back({fmt::format("{} variant, keeping {:g}%", Json(strategy).get<std::string>(),
                                100 * fraction),
                    times[1] / times[0], "x general", 1000 * times[0]});
  }
}

}  // namespace

Rows bench_feedback(const Options& options) {
  const int rounds = options.quick ? 7 : 21;
  stager::KernelCache kernels;
  Rows rows;
  measure_quantile(kernels, rounds, rows);
  measure_placement("cheap", Atoms::box_filter(), atom_count, kernels, rounds, rows);
  const wire::Operator costly{
      "FIELD double f(record r) {\n  double s = r.x;\n  for (int i = 0; i < 8; i++) s = sin(s + "
      "r.c_pe);\n  return s;\n}\n",
      "costly.c"};
  measure_placement("costly", costly, atom_count, kernels, options.quick ? 5 : 9, rows);
  measure_strategies(kernels, rounds, rows);
  return rows;
}

}  // namespace jitstager::apps
