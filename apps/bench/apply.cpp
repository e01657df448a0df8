// `bench apply`: sharing out uneven frames, reading stored steps, and gathering results in one
// file.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <mutex>
#include <numeric>
#include <random>

#include "apps/bench/programs.hpp"
#include "apps/bench/results.hpp"
#include "apps/feeder/feeder.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "formats/files/packed_step.hpp"
#include "formats/files/step_source.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::apps {
namespace {

using Words = std::vector<std::string>;

constexpr size_t writers = 2;

/// The operator costs a few microseconds a record, and keeps a tenth.
constexpr const char* snippet = R"(
FILTER bool scatters(record r) {
  double sum = 0;
  for (int k = 1; k <= 48; k++) sum += cos(k * r.x) * exp(-k * r.y);
  return sum > 1e9 || r.z < 0.1;
})";

wire::Table make_records(uint64_t rows) {
  wire::Table table = wire::Table::allocate({{"id", wire::Type::i64}, {"x"}, {"y"}, {"z"}}, rows);
  std::mt19937_64 random(1);
  std::iota(table.values<int64_t>(0), table.values<int64_t>(0) + rows, 0);
  for (size_t c = 1; c < 4; ++c)
    std::generate_n(table.values<double>(c), rows,
                    [&] { return std::generate_canonical<double, 53>(random); });
  return table;
}

/// The frames grow twentyfold, as when a crack or a cascade spreads.
std::vector<wire::Table> make_frames(size_t count) {
  const wire::Table all = make_records(1'000'000);
  std::vector<wire::Table> frames(count);
  for (size_t f = 0; f < count; ++f)
    frames[f] = all.slice(0, 50'000 + 950'000 * f * f / (count * count));
  return frames;
}

void store(const std::vector<wire::Table>& frames, const Path& out) {
  stager::KernelCache kernels;
  LiveRun run({.out = out}, 1, kernels);
  if (run.wait_until_ready() != 0) throw Error("the stagers did not start");
  Feeder feeder(1);
  for (const wire::Table& frame : frames) feeder.feed("atoms", {}, frame);
  feeder.close();
  run.finish();
}

Rows share_out(const Path& directory, size_t frames, int rounds) {
  posix::publish_file(directory / "snippet.c", {snippet}, posix::Durability::visible);
  const auto apply = [&](const std::string& out, const char* workers, const std::string& steps) {
    run_jitstager({"apply", directory / "input", "-f", directory / "snippet.c", "--layout",
                   "packed", "--overwrite", "--workers", workers, "--steps", steps, "-o",
                   directory / out});
  };
  const Words halves{fmt::format("0-{}", frames / 2 - 1), fmt::format("{}-", frames / 2)};
  const auto times = median_times(
      {[&] { return time_of([&] { apply("out", "1", "0-"); }); },
       [&] { return time_of([&] { apply("out", "2", "0-"); }); },
       [&] {
         return time_of([&] {
           posix::in_parallel(2, [&](size_t half) { apply(halves[half], "1", halves[half]); });
         });
       }},
      rounds, false);
  double payload = 0;
  const wire::RunDirectory out(directory / "out");
  files::JournalContents journal = files::read_journal(out.journal());
  for (const auto& [step, summary] : journal.steps["atoms"])
    payload += 32 * static_cast<double>(summary.records_out);
  const std::string name = fmt::format("{} uneven frames, 2 workers", frames);
  return {{name, times[0] / times[1], "x the speed of 1", 1000 * times[0], 1.7, true},
          {name, times[2] / times[1], "x the speed of fixed halves", 1000 * times[2]},
          {"their pack",
           100 * (static_cast<double>(std::filesystem::file_size(pack_of(out))) / payload - 1),
           "% over its payload",
           {},
           2}};
}

/// Both ways of reading go from the page cache into fresh memory.
Row read_stored(const Path& input, int rounds) {
  const std::map<uint64_t, Path> steps = wire::RunDirectory(input).step_files()["atoms"];
  const auto times =
      median_times({[&] {
                      return time_of([&] {
                        const auto source = files::open_steps({input}, {});
                        while (const auto step = source->next()) step->load();
                      });
                    },
                    [&] {
                      return time_of([&] {
                        for (const auto& [step, path] : steps) {
                          const posix::File file(path, O_RDONLY);
                          file.read_at(0, posix::Mapping(file.size()).data(), file.size());
                        }
                      });
                    }},
                   rounds);
  return {"reading HDF5, with checksums",
          100 * times[1] / times[0],
          "% of a plain read's speed",
          1000 * times[1],
          80,
          true};
}

/// Two writers put the frames into one synced file, in each of the ways.
class WriteMethods {
 public:
  WriteMethods(const std::vector<wire::Table>& frames, const Path& directory)
      : frames_(frames), directory_(directory) {}

  double packed(const files::WriteOptions& options) const {
    std::atomic<uint64_t> end = 0;
    return timed([&](const posix::File& file) {
      in_turn([&](size_t f) {
        const uint64_t offset = end.fetch_add(wire::extent_size(frames_[f].size_in_bytes()));
        files::write_packed_rows(file, offset, f, 0, {frames_[f]}, options);
      });
    });
  }

  double at_the_master() const {
    return timed([&](const posix::File& file) {
      const auto ends = posix::socket_pair("the master");
      std::mutex sending;
      auto master = std::async(std::launch::async, [&] {
        std::string buffer(4 << 20, '\0');
        while (const size_t count = ends.second.read_some(buffer.data(), buffer.size()))
          file.write({buffer.data(), count});
      });
      in_turn([&](size_t f) {
        const std::scoped_lock lock(sending);
        for (size_t c = 0; c < frames_[f].schema.size(); ++c)
          posix::send_exactly(ends.first, frames_[f].bytes(c));
      });
      ::shutdown(ends.first.descriptor(), SHUT_WR);
      master.get();
    });
  }

  double file_per_task() const {
    return timed([&](const posix::File& file) {
      in_turn([&](size_t f) {
        const posix::File own(directory_ / std::to_string(f), O_WRONLY | O_CREAT);
        for (size_t c = 0; c < frames_[f].schema.size(); ++c) own.write(frames_[f].bytes(c));
      });
      std::string buffer(4 << 20, '\0');
      for (size_t f = 0; f < frames_.size(); ++f) {
        const posix::File own(directory_ / std::to_string(f), O_RDONLY);
        while (const size_t count = own.read_some(buffer.data(), buffer.size()))
          file.write({buffer.data(), count});
        std::filesystem::remove(own.name());
      }
    });
  }

 private:
  double timed(const std::function<void(const posix::File&)>& fill) const {
    const posix::File file(directory_ / "gathered", O_RDWR | O_CREAT | O_TRUNC);
    file.sync();
    return time_of([&] {
      fill(file);
      file.sync();
    });
  }

  void in_turn(const std::function<void(size_t frame)>& write) const {
    std::atomic<size_t> next = 0;
    posix::in_parallel(writers, [&](size_t) {
      for (size_t f = next++; f < frames_.size(); f = next++) write(f);
    });
  }

  const std::vector<wire::Table>& frames_;
  Path directory_;
};

Rows gather(const std::vector<wire::Table>& frames, const Path& directory, int rounds) {
  const WriteMethods methods(frames, directory);
  Words names{"", "gathering at the master", "a file per task, and a merge"};
  std::vector<std::function<double()>> ways{[&] { return methods.packed({}); },
                                            [&] { return methods.at_the_master(); },
                                            [&] { return methods.file_per_task(); }};
  for (const bool maps : {false, true}) {
    for (const uint64_t buffer : {64 << 10, 4 << 20, 16 << 20}) {
      for (const uint64_t stripe : {uint64_t{1}, std::min<uint64_t>(buffer, 1 << 20)}) {
        names.push_back(
            fmt::format("packed, {}, {} KiB writes, {}", maps ? "mmap" : "posix", buffer >> 10,
                        stripe == 1 ? "unaligned" : fmt::format("on {} KiB", stripe >> 10)));
        ways.emplace_back([=, &methods] { return methods.packed({stripe, buffer, maps}); });
      }
    }
  }
  const std::vector<double> times = median_times(ways, rounds, false);
  Rows rows;
  for (size_t w = 1; w < ways.size(); ++w)
    rows.push_back(
        {names[w], times[w] / times[0], "x the time of packed, as by default", 1000 * times[0]});
  return rows;
}

}  // namespace

Rows bench_apply(const Options& options) {
  const ScratchDirectory scratch;
  const std::vector<wire::Table> frames = make_frames(options.quick ? 40 : 60);
  store(frames, scratch.path() / "input");
  Rows rows = share_out(scratch.path(), frames.size(), options.quick ? 1 : 3);
  rows.push_back(read_stored(scratch.path() / "input", 5));
  std::ranges::move(
      gather({frames.begin(), frames.begin() + 30}, scratch.path(), options.quick ? 3 : 5),
      std::back_inserter(rows));
  return rows;
}

}  // namespace jitstager::apps
