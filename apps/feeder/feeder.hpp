// Plays a simulation: gives recorded steps to real taps, through the C interface.
#pragma once

#include <smarttap.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "formats/files/dump/lazy_rows.hpp"
#include "formats/files/step_data.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::apps {

/// When a step began in the simulation that made it.
struct Origin {
  double began;
  double interval_began;
};

/// Gives one whole step to one tap. Throws Error if the tap fails.
void feed_block(smarttap* tap, const wire::StepInfo& info, const files::StepData& data,
                const std::optional<Origin>& origin = std::nullopt);

class Feeder {
 public:
  explicit Feeder(uint32_t ranks) : ranks_(ranks) {}

  /// Each rank gets a contiguous range of the rows, and a slab of each array. Throws Error if a tap
  /// fails.
  void feed(const std::string& stream, const wire::StepInfo& info, const files::StepData& data);
  /// The same, where the taps have values parsed as they need them. Returns the columns that no tap
  /// needed whole, which are worth leaving for later in the next step.
  std::set<std::string> feed(const std::string& stream, const wire::StepInfo& info,
                             const files::LazyRows& rows);
  /// Returns once every step is stored or spilled.
  void close();

 private:
  using Handle = std::unique_ptr<smarttap, decltype(&smarttap_close)>;
  using FeedRank =
      std::function<void(smarttap* tap, uint32_t rank, uint64_t first, uint64_t count)>;

  /// Opens the stream's taps if need be, and calls `feed_rank` with each one's range of the rows.
  void for_each_rank(const std::string& stream, uint64_t rows, const FeedRank& feed_rank);

  uint32_t ranks_;
  std::map<std::string, std::vector<Handle>> streams_;
};

}  // namespace jitstager::apps
