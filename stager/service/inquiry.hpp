// One stager's part in a round of questions about a step's subjects. A tap answers for the records
// that it cooked, so that their subjects need not be moved.
#pragma once

#include <memory>

#include "stager/cook/cook.hpp"
#include "stager/service/station.hpp"

namespace jitstager::stager {

/// It tells stager 0 once it has every answer.
class QuantileRound : public std::enable_shared_from_this<QuantileRound> {
 public:
  QuantileRound(Station& station, note::Asked asked)
      : station_(station), asked_(std::move(asked)) {}

  uint64_t step() const { return asked_.step; }

  /// Give it each block, and then call start().
  void add(uint32_t rank, TapId tap, const CookedBlock& block);
  void start() { count_answer({}); }

  void hear(uint32_t rank, const wire::Reply& reply);
  /// Answers for a tap that is lost, if it has yet to. Returns false if only the tap could.
  bool stand_in_for(uint32_t rank);

 private:
  void answer_here(const wire::Table& subjects);
  void count_answer(const features::RangeCountsList& answers);

  Station& station_;
  note::Asked asked_;
  std::map<uint32_t, wire::Table> silent_;  ///< By rank, the subjects of taps yet to answer.
  size_t missing_ = 1;
  features::RangeCountsList answers_;
};

}  // namespace jitstager::stager
