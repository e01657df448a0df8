// One stager's part in one round of the search for a step's quantiles: it collects how many of its
// blocks' values lie in the ranges that stager 0 asks about. A tap counts the values of the records
// that it has cooked, so that those need not be moved.
#pragma once

#include "stager/protocol/actions.hpp"

namespace jitstager::stager {

class QuantileRound {
 public:
  QuantileRound(peer::CountRanges question, Outbox& out)
      : question_(std::move(question)), out_(out) {}

  uint64_t step() const { return question_.step; }
  /// Give it each block, and then call start(). It tells stager 0 once it has every count.
  void add(ConnectionId connection, const event::Cooked& block);
  void start() { take({}); }
  void hear(uint32_t rank, const wire::Reply& reply);
  /// Takes the result of one CountValues.
  void take(const features::RangeCountsList& counts);
  /// Counts here for a tap that is lost, if it has yet to answer. Returns false if only the tap
  /// could.
  bool count_in_place_of(uint32_t rank);

 private:
  peer::CountRanges question_;
  Outbox& out_;
  std::map<uint32_t, event::TapValues> unanswered_;  ///< By rank.
  size_t missing_ = 1;
  features::RangeCountsList counts_;
};

}  // namespace jitstager::stager
