// The compactor's core, on seeded random programs, against a plain array.
#include <fmt/format.h>

#include <numeric>
#include <random>

#include "formats/files/checksum.hpp"
#include "formats/grid/overlay.hpp"
#include "formats/grid/region.hpp"
#include "formats/posix/error.hpp"
#include "stager/compactor/flush.hpp"
#include "tests/support/stager_threads.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using grid::Slab;
using Shape = std::vector<int64_t>;

/// The places of a slab's cells in the array, in the slab's C order.
std::vector<int64_t> places_of(const Shape& shape, const Slab& slab) {
  std::vector<int64_t> places{0};
  for (size_t d = 0; d < shape.size(); ++d) {
    for (const int64_t outer : std::exchange(places, {})) {
      for (int64_t i = 0; i < slab[d].count; ++i)
        places.push_back(outer * shape[d] + slab[d].offset + i * slab[d].stride);
    }
  }
  return places;
}

struct Program {
  explicit Program(unsigned seed) : random(seed) {
    const size_t dimensions = 1 + seed % 4;
    for (size_t d = 0; d < dimensions; ++d)
      array.shape.push_back(1 + below(std::array{300, 24, 9, 6}[dimensions - 1]));
    const int64_t widest_stride = 1 + below(7);
    for (int64_t left = below(60); left > 0; --left) writes.push_back(slab(widest_stride));
  }

  int64_t below(int64_t end) { return static_cast<int64_t>(random() % end); }

  Slab slab(int64_t widest_stride) {
    Slab made;
    for (const int64_t extent : array.shape) {
      const int64_t offset = below(extent);
      const int64_t stride = 1 + below(widest_stride);
      const int64_t count = 1 + below((extent - 1 - offset) / stride + 1);
      made.push_back({offset, count, count > 1 ? stride : 1});
    }
    return made;
  }

  /// Each cell's last write, or -1.
  std::vector<int32_t> plain() const {
    std::vector<int32_t> cells(array.cells(), -1);
    for (size_t w = 0; w < writes.size(); ++w) {
      for (const int64_t place : places_of(array.shape, writes[w]))
        cells[place] = static_cast<int32_t>(w);
    }
    return cells;
  }

  std::mt19937 random;
  grid::Array array{"a", wire::Type::i32, {}, UINT32_MAX};
  std::vector<Slab> writes;
};

Slab between(int64_t first, int64_t end) { return {{first, end - first}}; }

TEST(Compactor, MorphsThePapersTable) {
  const std::vector<Slab> writes = {between(0, 32),    between(48, 96),  between(96, 128),
                                    between(160, 256), between(16, 64),  between(80, 96),
                                    between(112, 160), between(176, 208)};
  std::map<int64_t, std::string> parts;
  for (const auto& [slab, write] : grid::overlay(writes))
    parts[slab[0].offset] =
        fmt::format("{}-{} {}", slab[0].offset, slab[0].last() + 1, write < 4 ? "I" : "II");
  std::string table;
  for (const auto& [first, part] : parts) table += part + ", ";
  EXPECT_EQ(table,
            "0-16 I, 16-64 II, 64-80 I, 80-96 II, 96-112 I, 112-160 II, 160-176 I, 176-208 II, "
            "208-256 I, ");
}

TEST(Compactor, ReadsStealWhatAPlainArrayWouldHold) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    Program program(seed);
    const std::vector<int32_t> plain = program.plain();
    for (const Slab& read : {program.array.whole(), program.slab(1), program.slab(5)}) {
      const grid::SplitRead split_read = grid::steal(read, program.writes);
      std::vector<std::pair<int64_t, int32_t>> found;
      for (const auto& [slab, write] : split_read.stolen) {
        for (const int64_t place : places_of(program.array.shape, slab))
          found.emplace_back(place, write);
      }
      for (const Slab& slab : split_read.rest) {
        for (const int64_t place : places_of(program.array.shape, slab))
          found.emplace_back(place, -1);
      }
      std::ranges::sort(found);
      decltype(found) expected;
      for (const int64_t place : places_of(program.array.shape, read))
        expected.emplace_back(place, plain[place]);
      ASSERT_EQ(found, expected) << "seed " << seed;
    }
  }
}

TEST(Compactor, AStrideIsNotExpanded) {
  constexpr int64_t cells = int64_t{1} << 48;
  std::vector<Slab> writes{{{0, cells}}};
  for (int64_t comb = 0; comb < 20; ++comb) writes.push_back({{comb, cells / 24, 24}});
  writes.push_back({{1, cells / 6, 6}});
  writes.push_back(between(cells / 2, cells / 2 + 1000));
  const std::vector<grid::Visible> visible = grid::overlay(writes);
  EXPECT_LT(visible.size(), 200);
  int64_t covered = 0;
  for (const grid::Visible& part : visible) covered += volume(part.slab);
  EXPECT_EQ(covered, cells);
}

// Comparing each piece with each would take hours here, and so pass the test's time limit.
TEST(Compactor, TakesManyPiecesOfEveryKind) {
  constexpr int64_t count = 200'000;
  const std::vector<std::pair<std::function<Slab(int64_t)>, size_t>> kinds = {
      {[](int64_t i) { return between(2 * i, 2 * i + 3); }, count},
      {[](int64_t i) { return between(i, 2 * count - i); }, 2 * count - 1},
      {[](int64_t) { return between(5, 9); }, 1},
      {[](int64_t i) { return Slab{{i * 7 % count, 1000, count}}; }, count},
      {[](int64_t i) { return Slab{{i % 500 * 4, 4}, {i / 500 * 4, 4}}; }, count}};
  for (const auto& [make, parts] : kinds) {
    std::vector<Slab> writes(count);
    for (int64_t i = 0; i < count; ++i) writes[i] = make(i);
    EXPECT_EQ(grid::overlay(writes).size(), parts);
  }
}

TEST(Compactor, FlushesWhatAPlainArrayWouldHoldOnAnyStagersWithAnyPartsOff) {
  for (unsigned seed = 0; seed < 96; ++seed) {
    Program program(seed);
    const uint32_t stagers = 1 + seed / 4 % 3;
    std::vector<int32_t> expected(program.array.cells(), -1);
    std::vector<std::vector<int32_t>> memory(program.writes.size());
    std::vector<grid::ArrayWrites> queues(stagers);
    for (size_t w = 0; w < program.writes.size(); ++w) {
      // Fortran order is C order with the axes reversed.
      Slab slab = program.writes[w];
      const bool is_fortran = program.below(2) == 0;
      const std::vector<int64_t> places = places_of(program.array.shape, slab);
      memory[w].resize(places.size());
      for (size_t cell = 0; cell < places.size(); ++cell) {
        size_t reversed = 0;
        for (size_t d = slab.size(), rest = cell; d-- > 0; rest /= slab[d].count)
          reversed = reversed * slab[d].count + rest % slab[d].count;
        expected[places[cell]] = memory[w][is_fortran ? reversed : cell] =
            static_cast<int32_t>(program.random());
      }
      queues[w * stagers / program.writes.size()].arrays["a"].cells.push_back(
          grid::Cells::packed(slab, reinterpret_cast<char*>(memory[w].data()), 4,
                              is_fortran ? grid::Order::fortran : grid::Order::c));
    }
    std::vector<int32_t> file(expected.size());
    const stager::FlushOptions options{seed / 12 % 2 == 0, seed / 24 % 2 == 0,
                                       seed < 48 ? 148U : 4096U};
    stager::Flushed flushed;
    as_stagers(stagers, [&](stager::Communicator& communicator) {
      auto own =
          flush_arrays(communicator, {program.array}, queues[communicator.rank()], options,
                       [&](size_t, uint64_t offset, std::string_view bytes) {
                         std::ranges::copy(bytes, reinterpret_cast<char*>(file.data()) + offset);
                       });
      if (communicator.leads()) flushed = own;
    });
    ASSERT_EQ(file, expected) << "seed " << seed;
    const wire::Table whole{
        {{"a", wire::Type::i32}}, file.size(), {reinterpret_cast<char*>(file.data())}};
    EXPECT_EQ(flushed.checksums.at(0), files::Checksum::of(whole, 0).value);
    if (options.buffers)
      EXPECT_EQ(flushed.counts["writes"], (4 * file.size() - 1) / options.tile_bytes + 1);
  }
}

TEST(Compactor, RegionsAreSlicesAsInPython) {
  const grid::Array array{"a", wire::Type::f64, {10, 20, 30}};
  EXPECT_EQ(grid::Region(" 2:100:3 , -1").in(array), (Slab{{2, 3, 3}, {19, 1}, {0, 30}}));
  EXPECT_EQ(grid::Region("-3,::7,:-28").in(array), (Slab{{7, 1}, {0, 3, 7}, {0, 2}}));
  EXPECT_FALSE(grid::Region("none").in(array));
  for (const char* wrong : {"1,,2", "::0", "::-1", "a:b", "1:2:3:4", "1.5", "10", "0,0,0,0"})
    EXPECT_THROW(grid::Region(wrong).in(array), UsageError) << wrong;
}

}  // namespace
}  // namespace jitstager::tests
