#include <cmath>
#include <random>

#include "formats/posix/error.hpp"
#include "formats/wire/data/table_pool.hpp"
#include "formats/wire/messages/block.hpp"
#include "tests/formats/fuzz/bodies.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using Wire = Workspace;

wire::Block sample_block() {
  wire::Table table = wire::Table::allocate(
      {{"id", wire::Type::i16}, {"x", wire::Type::f64, "position/x", 1e-10, {1}}}, 3);
  for (size_t c = 0; c < 2; ++c)
    std::memset(table.columns[c], static_cast<int>(c + 7), table.bytes(c).size());
  wire::Section section{wire::Section::Kind::cooked_records, table.schema, 3, {0, 8}, {32, 0}, 9,
                        {1, 4, wire::FaultKind::bounds}};
  const wire::StepInfo info{-5,
                            -0.0,
                            "metal",
                            wire::Box::bounded({0, 0, 0}, {1, 2, 3}, {{0.5, 0, 0}}, "pp pp fs"),
                            {{"dt", 2}, {"who", 0, "me"}}};
  return {{"atoms", 1, 2, 7, info, 3, {section}, 1, 2, 3, "late", false, {{"cut", "1"}}}, {table}};
}

TEST_F(Wire, AFrameComesBackAsItWas) {
  const wire::Frame frame = sample_block().frame;
  const auto decoded = std::get<wire::Frame>(wire::decode_message(encode(frame)));
  EXPECT_EQ(decoded, frame);
  EXPECT_TRUE(std::signbit(decoded.info.time.value()));
}

TEST_F(Wire, AFrameDescribesMoreThanTwoGibibytesInAFewBytes) {
  wire::Frame frame = sample_block().frame;
  frame.sections[0].rows = uint64_t{1} << 33;
  frame.sections[0].region.size = uint64_t{1} << 37;
  const std::string bytes = encode(frame);
  EXPECT_LT(bytes.size(), 2000);
  EXPECT_EQ(std::get<wire::Frame>(wire::decode_message(bytes)), frame);
}

TEST_F(Wire, AFrameThatCannotBeActedOnIsRefused) {
  const std::vector<std::function<void(wire::Frame&)>> mistakes = {
      [](wire::Frame& f) { f.sections[0].rows = 4; },
      [](wire::Frame& f) { f.sections[0].rows = uint64_t{1} << 63; },
      [](wire::Frame& f) { f.sections[0].offsets = {0}; },
      [](wire::Frame& f) { f.stream = "../up"; }, [](wire::Frame& f) { f.rank = 2; }};
  for (const auto& mistake : mistakes) {
    wire::Frame frame = sample_block().frame;
    mistake(frame);
    EXPECT_THROW(wire::decode_message(encode(frame)), Error);
  }
}

TEST_F(Wire, MutatedFramesAreReadOrRefusedButNeverCrash) {
  std::mt19937 random(3);
  const std::string sound = encode(sample_block().frame);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string bytes = sound;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    accepted += try_frame(bytes) ? 1 : 0;
  }
  EXPECT_GT(accepted, 100);
  EXPECT_LT(accepted, 4900);
}

TEST_F(Wire, ASpillFileKeepsItsValuesAndShowsAnyFlippedByte) {
  const wire::Block block = sample_block();
  wire::write_spill_file(path("spill"), block);
  const wire::Block read = wire::read_spill_file(path("spill"));
  EXPECT_EQ(read.frame.info, block.frame.info);
  expect_same_values(read.tables.at(0), block.tables[0]);
  const std::string bytes = posix::read_file(path("spill"));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x40;
    EXPECT_THROW(wire::decode_spill(damaged, nullptr), Error) << at;
  }
}

TEST_F(Wire, AVersionBookedForLaterOutlivesOneMadeMeanwhile) {
  const wire::History history = {{1, 0}, {2, 100}, {3, 20}, {4, 20}};
  EXPECT_EQ(version_at(history, 19).number, 1);
  EXPECT_EQ(version_at(history, 20).number, 4);
  EXPECT_EQ(version_at(history, 100).number, 2);
  EXPECT_EQ(versions_from(history, 50), (wire::History{{2, 100}, {4, 20}}));
}

TEST_F(Wire, APoolLendsMemoryAgainOnlyWhenItsLastViewIsGone) {
  const wire::Schema schema = {{"x", wire::Type::f64}};
  auto pool = std::make_unique<wire::TablePool>();
  wire::Table view = pool->take(schema, 100'000).slice(5, 1);
  view.values<double>(0)[0] = 7;
  const wire::Table meanwhile = pool->take(schema, 100'000);
  EXPECT_EQ(meanwhile.values<double>(0)[5], 0);

  view = {};
  const wire::Table again = pool->take({{"renamed", wire::Type::f64}}, 110'000);
  pool.reset();
  EXPECT_EQ(again.values<double>(0)[5], 7);
  EXPECT_EQ(again.schema[0].name, "renamed");
  EXPECT_EQ(again.rows, 110'000);
}

TEST_F(Wire, APoolFreesWhatHasBeenIdleForEightSteps) {
  const wire::Schema schema = {{"x", wire::Type::f64}};
  wire::TablePool pool;
  for (const int steps : {7, 7, 8}) {
    pool.take(schema, 100'000).values<double>(0)[0] = 1;
    for (int step = 0; step < steps; ++step) pool.age();
    EXPECT_EQ(pool.take(schema, 100'000).values<double>(0)[0], steps < 8 ? 1 : 0);
  }
}

TEST_F(Wire, EveryRankHasOneStagerInOrder) {
  for (uint32_t ranks = 1; ranks < 20; ++ranks) {
    for (uint32_t stagers = 1; stagers < 8; ++stagers) {
      for (uint32_t rank = 0; rank < ranks; ++rank) {
        const uint32_t stager = wire::stager_of(rank, ranks, stagers);
        EXPECT_LE(wire::first_rank_of(stager, ranks, stagers), rank);
        EXPECT_GT(wire::first_rank_of(stager + 1, ranks, stagers), rank);
      }
    }
  }
}

}  // namespace
}  // namespace jitstager::tests
