// `bench feedback`: what global features cost, how soon they come back, and how well the
// specializer chooses.
#include <fmt/format.h>

#include <malloc.h>

#include <numeric>
#include <random>

#include "apps/bench/melt.hpp"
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

struct Targets {
  std::optional<double> blocked;     ///< In copies of all records.
  std::optional<double> own_thread;  ///< The same.
  std::optional<double> moved;       ///< In percent of all records.
};

/// Takes turns between a copy of the atoms and a step. `change` comes before each pair.
void compare_with_copy(
    const std::string& name, TappedRun& run, Atoms& atoms, int rounds, const Targets& targets,
    Rows& rows, const std::function<void()>& change = [] {}) {
  for (int warming = 0; warming < 2; ++warming) change(), run.blocked(atoms);
  const posix::Mapping copy(atom_count * Atoms::bytes_each);
  std::vector<double> thread_times;
  const auto times = median_times({[&] {
                                     change();
                                     return time_of([&] { atoms.copy_to(copy.data()); });
                                   },
                                   [&] {
                                     const double seconds = run.step(atoms);
                                     const double cpu = posix::cpu_time();
                                     run.flush();
                                     thread_times.push_back(posix::cpu_time() - cpu);
                                     return seconds;
                                   }},
                                  rounds);
  const std::vector<files::StepSummary> steps = run.stored_steps();
  const double moved = median_of(std::span(steps).last(rounds), [](const files::StepSummary& step) {
    return 100.0 * static_cast<double>(step.bytes_moved) / (atom_count * Atoms::bytes_each);
  });
  rows.insert(rows.end(), {{name + ": blocked", times[1] / times[0], "x memcpy", 1000 * times[0],
                            targets.blocked},
                           {name + ": CPU of the tap's own thread", median(thread_times) / times[0],
                            "x memcpy", 1000 * times[0], targets.own_thread},
                           {name + ": bytes moved", moved, "%", {}, targets.moved}});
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
  compare_with_copy("above a quantile, 1%", run, atoms, rounds, {0.5, {}, 2}, rows,
                    [&] { next_step(0); });
  // The distribution now jumps down at every step, out of the window around the last quantile.
  for (int jump = 1; jump <= rounds; ++jump) next_step(-0.5 * jump), run.blocked(atoms);

  const std::vector<files::StepSummary> steps = run.stored_steps();
  const auto steady = std::span(steps).subspan(3, rounds);
  rows.insert(rows.end(),
              {{"features back at the tap", median_of(steady, feature_delay), "ms", {}, 20},
               {"features back at the tap, refined",
                median_of(std::span(steps).last(rounds), feature_delay),
                "ms",
                {},
                100}});
}

/// The operators that need something of their own step, each keeping 1%.
void measure_held(stager::KernelCache& kernels, int rounds, Rows& rows) {
  Atoms atoms(atom_count);
  const wire::TapSettings held{.when_late = wire::WhenLate::wait, .kernel_time_limit = 60};
  const auto measure = [&](const char* name, const wire::Operator& op,
                           const wire::TapSettings& settings, const Targets& targets,
                           const std::function<void()>& change) {
    TappedRun run(op, settings, kernels);
    compare_with_copy(name, run, atoms, rounds, targets, rows, change);
  };
  const auto nothing = [] {};
  measure("top", expression("top(r, c_pe, 0.01)"), held, {1, {}, 2}, nothing);
  wire::TapSettings same_step = held;
  same_step.same_step = true;
  measure("same-step", expression("c_pe > global_quantile(c_pe, 0.99)"), same_step, {1, {}, 2},
          nothing);
  // The types stand for molecules of three atoms. One in 300 atoms passes the filter.
  for (size_t i = 0; i < atom_count; ++i) atoms.type[i] = static_cast<int32_t>(i / 3 + 1);
  wire::Operator whole = expression("c_pe > -2 - 2 / 300.");
  whole.selection["whole"] = "type";
  measure("--whole", whole, held, {1, {}, 2}, nothing);

  // In each step 1% of the ids leave, and as many come that another rank had before.
  std::mt19937_64 random(7);
  std::vector<int64_t> away(atom_count / 100);
  std::iota(away.begin(), away.end(), atom_count + 1);
  measure("when_kept", expression("c_pe > -2.02 && x >= when_kept(r, x)"), held, {1.2, {}, 5}, [&] {
    for (int64_t& id : away) std::swap(id, atoms.id[random() % atom_count]);
  });
  wire::Operator quiet = expression("c_pe > -2.02");
  quiet.selection["after"] = "1";
  measure("a quiet step", quiet, held, {{}, {}, 0}, nothing);
}

/// The memory that remembering takes in a tap over 1,000 steps, in each of which 1% of the ids are
/// replaced by new ones.
void measure_remembered_memory(stager::KernelCache& kernels, Rows& rows) {
  constexpr size_t count = 20000;
  const auto bytes_in_use = [] {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
  };
  const auto growth = [&](const char* filter, int steps) {
    Atoms atoms(count);
    wire::Operator op = expression(filter);
    op.fields = {wire::no_fields};
    TappedRun run(op, waiting_tap, kernels);
    std::vector<double> in_use;
    int64_t next_id = count;
    for (int step = 0; step < steps; ++step) {
      for (size_t n = 0; n < count / 100; ++n, ++next_id) atoms.id[next_id % count] = next_id + 1;
      run.blocked(atoms);
      if (step == 9 || step + 1 == steps) in_use.push_back(bytes_in_use());
    }
    return in_use;
  };
  const std::vector<double> remembering = growth("x > when_kept(r, x)", 1000);
  rows.push_back({"when_kept: growth of the tap's heap from step 10 to 1,000",
                  (remembering[1] - remembering[0]) / count, "bytes a record"});
  features::RememberedUpdate update;
  for (uint64_t id = 0; id < atom_count; ++id)
    update.changed["x"].add(update.present.values.emplace_back(id), 1);
  const double without = bytes_in_use();
  const features::RememberedTable table = features::RememberedTable().updated(update, 0);
  rows.push_back({"when_kept: the tap's table",
                  (bytes_in_use() - without) / static_cast<double>(table.size()),
                  "bytes a record",
                  {},
                  32});
}

/// Five series and a profile of 100 bins, with no record stored.
void measure_series(stager::KernelCache& kernels, int rounds, Rows& rows) {
  Atoms atoms(atom_count);
  atoms.place(0.01, false);
  std::mt19937_64 random(5);
  std::normal_distribution<double> normal;
  for (double& value : atoms.v) value = normal(random);
  for (double& energy : atoms.pe) energy = 0.2 * normal(random) - 3;
  const wire::Operator op{.source = R"(
    double heat(record r) { return (r.vx * r.vx + r.vy * r.vy + r.vz * r.vz) / 3; }
    SERIES double temperature(void) { return global_mean(heat); }
    SERIES double hottest(void) { return global_max(heat); }
    SERIES double energy(void) { return global_mean(c_pe); }
    SERIES double spread(void) { return global_stddev(c_pe); }
    SERIES double drift(void) { return global_mean(vx); }
    PROFILE(temperature, heat, x, 0, 2, 100);)",
                          .file = "series.c",
                          .fields = {wire::no_fields}};
  TappedRun run(op, waiting_tap, kernels);
  compare_with_copy("five series and a profile", run, atoms, rounds, {0.5, 1, 0.1}, rows);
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

/// No fix moves the atoms, so LAMMPS's own timer for fixes has only the measuring in it.
void measure_beside_ave_chunk(int rounds, Rows& rows) {
  if (!Melt::is_available()) return;
  constexpr int outputs = 3;
  Melt melt(40);
  const std::string snippet = melt.path("series.c");
  posix::publish_file(snippet, {R"(
    double heat(record r) { return (r.vx * r.vx + r.vy * r.vy + r.vz * r.vz) / 3; }
    SERIES double temperature(void) { return global_mean(heat); }
    SERIES double hottest(void) { return global_max(heat); }
    SERIES double drift_x(void) { return global_mean(vx); }
    SERIES double drift_y(void) { return global_mean(vy); }
    SERIES double drift_z(void) { return global_mean(vz); }
    PROFILE(temperature, heat, x, step.lo[0], step.hi[0], 100);)"},
                      posix::Durability::visible);
  std::string script = R"(variable heat atom (vx*vx+vy*vy+vz*vz)/3
compute means all reduce ave v_heat vx vy vz
compute hottest all reduce max v_heat
)";
  for (int round = 0; round <= rounds; ++round) {
    script += fmt::format(R"(fix atoms all smarttap 1 x y z vx vy vz
run {0}
unfix atoms
compute slab all chunk/atom bin/1d x lower 0.01 units reduced
fix profile all ave/chunk 1 1 1 slab temp file "{1}"
fix series all ave/time 1 1 1 c_means[*] c_hottest file "{2}"
run {0}
unfix series
unfix profile
uncompute slab
)",
                          outputs, melt.path("profile").string(), melt.path("series").string());
  }
  melt.run(script,
           {"-f", snippet, "--fields", "none", "--placement", "tap", "--when-late", "wait"});
  const Times in_fixes = melt.section("Modify");
  std::array<Times, 2> times;
  for (size_t run = 2; run < in_fixes.size(); ++run)
    times.at(run % 2).push_back(in_fixes[run] / outputs);
  rows.push_back({fmt::format("the same in LAMMPS, {} atoms: blocked", melt.atoms()),
                  median(times[0]) / median(times[1]), "x fix ave/chunk and ave/time",
                  1000 * median(times[1])});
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
  const auto wants = [&only = options.bench.only](const char* part) {
    return only.empty() || std::ranges::count(only, part) > 0;
  };
  if (wants("quantile")) measure_quantile(kernels, rounds, rows);
  if (wants("held")) {
    measure_held(kernels, rounds, rows);
    measure_remembered_memory(kernels, rows);
  }
  if (wants("series")) {
    measure_series(kernels, rounds, rows);
    measure_beside_ave_chunk(rounds, rows);
  }
  if (!wants("specializer")) return rows;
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
