// `bench transforms`: beside the tools that a user would run afterwards.
#include <fcntl.h>
#include <fmt/format.h>

#include <numeric>
#include <random>

#include "apps/bench/melt.hpp"
#include "apps/bench/programs.hpp"
#include "apps/feeder/feeder.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/stored/query.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/transform/chain.hpp"

namespace jitstager::apps {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view afterwards =
#include <afterwards.py.inc>
    ;
/// These are from LAMMPS's Lennard-Jones melt. The cutoff takes in the first neighbours.
constexpr double lattice = 1.6795961913825073;
constexpr const char* cutoff = "1.5";

struct Crystal {
  /// A warm face-centred cube, with its atoms in random order if `shuffled`.
  Crystal(int cells, bool shuffled)
      : side(cells * lattice),
        info{.box = wire::Box::bounded({}, {side, side, side}, std::nullopt, "pp pp pp")},
        table(wire::Table::allocate({{"id", wire::Type::i64},
                                     {"type", wire::Type::i32},
                                     {"x"},
                                     {"y"},
                                     {"z"},
                                     {"vx"},
                                     {"vy"},
                                     {"vz"},
                                     {"c_pe"}},
                                    4 * cells * cells * cells)) {
    std::mt19937_64 random(1);
    std::uniform_real_distribution<double> jitter(0.05, 0.2);
    auto* ids = table.values<int64_t>(0);
    std::iota(ids, ids + table.rows, 0);
    if (shuffled) std::shuffle(ids, ids + table.rows, random);
    for (uint64_t row = 0; row < table.rows; ++row) {
      int64_t cell = ids[row] / 4;
      const int64_t corner = ids[row] % 4;
      for (int axis = 0; axis < 3; ++axis, cell /= cells) {
        const double half = corner != 3 && corner != axis ? 0.5 : 0;
        table.values<double>(2 + axis)[row] =
            lattice * (static_cast<double>(cell % cells) + half + jitter(random));
      }
      for (size_t c = 5; c < 9; ++c) table.values<double>(c)[row] = jitter(random);
    }
  }

  double time(const stager::TransformOptions& options) const {
    stager::Communicator alone;
    stager::TransformContext context{alone, info.box};
    return time_of([&] { transform(context, table, stager::Transforms(options)); });
  }

  /// Each column as a file whose suffix is numpy's name for its type.
  Words save(const Path& directory, size_t first, size_t end) const {
    Words paths;
    for (size_t c = first; c < end; ++c) {
      const wire::Type type = table.schema[c].type;
      paths.push_back(directory /
                      fmt::format("{}.{}{}", c, is_float(type) ? 'f' : 'i', width(type)));
      posix::publish_file(paths.back(), {table.bytes(c)}, posix::Durability::synced);
    }
    return paths;
  }

  double side;
  wire::StepInfo info;
  wire::Table table;
};

double time_afterwards(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  const double seconds = time_python(afterwards, words);
  if (seconds == 0)
    throw Error("set JITSTAGER_PYTHON to a Python with numpy and SciPy, as `./dev bench` does");
  return seconds;
}

uint64_t bytes_read() {
  const std::string counts = posix::read_file("/proc/self/io");
  return std::stoull(counts.substr(counts.find(' ')));
}

/// All that the process reads for the query, as a share of the file.
double share_read(const Crystal& crystal, const Path& out) {
  stager::KernelCache kernels;
  LiveRun run(
      {.out = out, .operators = {{"", {.transforms = {{"sort-by", {"x"}}, {"index", {"x"}}}}}}}, 1,
      kernels);
  if (run.wait_until_ready() != 0) throw Error("the stagers did not start");
  Feeder feeder(2);
  feeder.feed("atoms", crystal.info, crystal.table);
  feeder.close();
  run.finish();

  const wire::Location file{wire::RunDirectory(out).step_file("atoms", 0)};
  Query query({.where = fmt::format("x > {} && x < {}", 0.5 * crystal.side, 0.51 * crystal.side)});
  query.read(file, "atoms", 0);  // It compiles, and loads libraries.
  const uint64_t before = bytes_read();
  if (query.read(file, "atoms", 0).rows < crystal.table.rows / 200)
    throw Error("the query found too little");
  return 100 * static_cast<double>(bytes_read() - before) /
         static_cast<double>(std::filesystem::file_size(file.path));
}

Rows on_lammps(int cells) {
  constexpr int outputs = 5;
  Melt melt(cells);
  const std::string dynamics = fmt::format("fix 1 all nve\nrun {}", 10 * outputs);
  const Path dump = melt.path("atoms.bin");
  melt.run(fmt::format("dump 1 all custom 10 \"{}\" id type x y z\n{}", dump.string(), dynamics),
           {});
  const double later = melt.section("Output")[0] / outputs +
                       time_afterwards({"dump", cutoff, fmt::to_string(melt.side()), dump},
                                       {fmt::to_string(melt.atoms())});

  melt.run(dynamics, {"--every", "10", "--bonds", cutoff});
  std::vector<double> times;
  for (const files::StepSummary& summary : melt.steps("bonds"))
    times.push_back(summary.timing->time_to_data);
  return {{fmt::format("live LAMMPS, {} atoms, time to bonds", melt.atoms()), later / median(times),
           "x sooner than dump, read back and SciPy", 1000 * later}};
}

}  // namespace

Rows bench_transforms(const Options& options) {
  const ScratchDirectory scratch;
  const int rounds = options.quick ? 1 : 5;
  const Crystal large(options.quick ? 65 : 90, true);
  const Words columns = large.save(scratch.path(), 0, 9);
  const auto sorts = median_times({[&] { return large.time({{"sort-by", {"x"}}}); },
                                   [&] { return time_afterwards({"sort"}, columns); },
                                   [&] { return large.time({{"sort-by", {"hilbert"}}}); }},
                                  rounds);
  const std::string sorted = fmt::format("sort {} atoms", large.table.rows);
  Rows rows = {
      {sorted + " by x", sorts[1] / sorts[0], "x the speed of numpy", 1000 * sorts[1], 1, true},
      {sorted + " along a Hilbert curve", 1000 * sorts[2], "ms"},
      {"a 1% query on them, sorted and indexed",
       share_read(large, scratch.path() / "out"),
       "% of the file read",
       {},
       5}};

  for (const bool shuffled : {false, true}) {
    const Crystal small(30, shuffled);
    const Crystal tenfold(65, shuffled);
    const Words positions = tenfold.save(scratch.path(), 2, 5);
    const stager::TransformOptions bonds = {{"bonds", {cutoff}}};
    const auto times = median_times(
        {[&] { return tenfold.time(bonds); },
         [&] {
           return time_afterwards({"pairs", cutoff, fmt::to_string(tenfold.side)}, positions);
         },
         [&] { return small.time(bonds); }},
        rounds);
    const std::string name = fmt::format("bonds of {} atoms, {}", tenfold.table.rows,
                                         shuffled ? "shuffled" : "in lattice order");
    const double size =
        static_cast<double>(tenfold.table.rows) / static_cast<double>(small.table.rows);
    rows.push_back({name, times[1] / times[0], "x the speed of cKDTree", 1000 * times[1], 2, true});
    rows.push_back({name, times[0] / times[2] / size, "x the time per atom of a tenth",
                    1000 * times[2], 1.25});
  }
  if (!Melt::is_available()) return rows;
  std::ranges::move(on_lammps(options.quick ? 25 : 40), std::back_inserter(rows));
  return rows;
}

}  // namespace jitstager::apps
