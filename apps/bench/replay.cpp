// `bench replay`: from a text dump to filtered HDF5, beside OVITO reading and selecting.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr const char* filter = "c_pe > -2.2";  // A tenth of the atoms.

/// As `dump custom` writes by default, with six digits. Returns the file's size in MB.
double write_dump(const Path& path, int frames, size_t atoms_per_frame = 250'000) {
  Atoms atoms(atoms_per_frame);
  atoms.place(1e-5, false);
  std::string rows;
  for (size_t i = 0; i < atoms_per_frame; ++i) {
    rows += fmt::format("{} {} {:g} {:g} {:g}\n", atoms.id[i], atoms.type[i],
                        fmt::join(&atoms.x[3 * i], &atoms.x[3 * i] + 3, " "),
                        fmt::join(&atoms.v[3 * i], &atoms.v[3 * i] + 3, " "), atoms.pe[i]);
  }
  const posix::File file(path, O_WRONLY | O_CREAT);
  for (int frame = 0; frame < frames; ++frame) {
    file.write(
        fmt::format("ITEM: TIMESTEP\n{}\nITEM: NUMBER OF ATOMS\n{}\nITEM: BOX BOUNDS pp pp pp\n"
                    "-24 24\n-24 24\n-24 24\nITEM: ATOMS id type x y z vx vy vz c_pe\n",
                    100 * frame, atoms_per_frame));
    file.write(rows);
  }
  file.sync();
  return static_cast<double>(file.size()) / 1e6;
}

void read_through(const Path& path) {
  const posix::File file(path, O_RDONLY);
  std::string piece(size_t{256} << 10, '\0');
  for (uint64_t at = 0, size = file.size(); at < size; at += piece.size())
    file.read_at(at, piece.data(), std::min<uint64_t>(piece.size(), size - at));
}

constexpr std::string_view ovito_select =
#include <ovito_select.py.inc>
    ;

}  // namespace

Rows bench_replay(const Options& options) {
  const int frames = options.quick ? 40 : 80;
  const ScratchDirectory scratch;
  const Path dump = scratch.path() / "long.dump";
  const Path short_dump = scratch.path() / "short.dump";
  const double megabytes = write_dump(dump, frames);
  write_dump(short_dump, frames / 10);
  const auto replay = [&](const Path& input, const char* taps) {
    return run_jitstager({"replay", input, "-e", filter, "--taps", taps, "--overwrite", "-o",
                          scratch.path() / "out"});
  };
  const auto times = median_times({[&] { return time_of([&] { replay(dump, "1"); }); },
                                   [&] { return time_of([&] { replay(dump, "2"); }); },
                                   [&] { return time_python(ovito_select, {dump, filter}); },
                                   [&] { return time_of([&] { read_through(dump); }); }},
                                  options.quick ? 1 : 5);
  const std::string name = fmt::format("{:.0f} MB dump", megabytes);
  Rows rows = {
      {name + ", 1 tap", megabytes / times[0], "MB/s"},
      {name + ", 2 taps", megabytes / times[1], "MB/s"},
      {name + ", 2 taps", times[0] / times[1], "x the speed of 1 tap", 1000 * times[0], 1, true}};
  rows.push_back({name + ", 2 taps", times[1] / times[3], "x reading the file", 1000 * times[3]});
  if (times[2] > 0) {
    rows.push_back({name + ", OVITO", megabytes / times[2], "MB/s"});
    rows.push_back(
        {name + ", 1 tap", times[2] / times[0], "x the speed of OVITO", 1000 * times[2], {}, true});
    rows.push_back(
        {name + ", 2 taps", times[2] / times[1], "x the speed of OVITO", 1000 * times[2], 6, true});
  } else {
    warn(
        "OVITO is left out: set JITSTAGER_PYTHON to a Python that can import it, as `./dev bench` "
        "does");
  }
  // Each has a new filter, which the cache of kernels does not have.
  const Path tiny_dump = scratch.path() / "tiny.dump";
  write_dump(tiny_dump, 2, 100);
  const auto time_tiny = [](std::vector<std::string> words) {
    words.insert(words.end(), {"-e", fmt::format("c_pe > -{}", posix::wall_time())});
    return time_of([&] { run_jitstager(words); });
  };
  const std::vector<Times> tiny = time_in_turns(
      {[&] {
         return time_tiny({"replay", tiny_dump, "--overwrite", "-o", scratch.path() / "out"});
       },
       [&] { return time_tiny({"check", "--on", tiny_dump}); }},
      7);
  rows.push_back(in_milliseconds("two frames of 100 atoms", tiny[0], "to replay"));
  rows.push_back(in_milliseconds("two frames of 100 atoms", tiny[1], "to check"));
  const double short_peak = replay(short_dump, "2");
  rows.push_back({"peak memory, a tenth of the frames", short_peak, "MiB"});
  rows.push_back(
      {"peak memory, all the frames", replay(dump, "2") / short_peak, "x that", {}, 1.2});
  return rows;
}

}  // namespace jitstager::apps
