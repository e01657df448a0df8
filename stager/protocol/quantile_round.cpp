#include "stager/protocol/quantile_round.hpp"

namespace jitstager::stager {

void QuantileRound::add(ConnectionId connection, const event::Cooked& block) {
  if (block.has_own_values) {
    ++missing_;
    out_.add(action::CountValues{question_.session, step(), block.rank, question_.queries});
  }
  if (block.tap_values == event::TapValues::none) return;
  ++missing_;
  unanswered_[block.rank] = block.tap_values;
  out_.to_tap(connection, wire::Question{step(), to_binary(question_.queries)});
}

void QuantileRound::hear(uint32_t rank, const wire::Reply& reply) {
  if (reply.step == step() && unanswered_.erase(rank) > 0) take(from_binary(reply.answers));
}

bool QuantileRound::count_in_place_of(uint32_t rank) {
  const auto values = unanswered_.extract(rank);
  if (values.empty()) return true;
  if (values.mapped() == event::TapValues::only_at_tap) return false;
  out_.add(action::CountValues{question_.session, step(), rank, question_.queries, true});
  return true;
}

void QuantileRound::take(const features::RangeCountsList& counts) {
  merge(counts_, counts);
  if (--missing_ == 0) out_.report(peer::RangesCounted{question_.session, std::move(counts_)});
}

}  // namespace jitstager::stager
