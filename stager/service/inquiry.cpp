#include "stager/service/inquiry.hpp"

namespace jitstager::stager {

void QuantileRound::add(uint32_t rank, TapId tap, const CookedBlock& block) {
  if (block.own_subjects) {
    ++missing_;
    answer_here(*block.own_subjects);
  }
  if (!block.tap_subjects) return;
  ++missing_;
  silent_[rank] = *block.tap_subjects;
  station_.taps.send(tap, wire::Question{asked_.step, to_binary(asked_.queries)});
}

void QuantileRound::hear(uint32_t rank, const wire::Reply& reply) {
  if (reply.step == asked_.step && silent_.erase(rank) > 0)
    count_answer(from_binary(reply.answers));
}

bool QuantileRound::stand_in_for(uint32_t rank) {
  const auto silent = silent_.extract(rank);
  if (silent.empty()) return true;
  if (silent.mapped().schema.empty()) return false;
  answer_here(silent.mapped());
  return true;
}

void QuantileRound::answer_here(const wire::Table& subjects) {
  station_.cooking.run([queries = asked_.queries, subjects] { return answer(queries, subjects); },
                       while_alive(*this, [this](std::future<features::RangeCountsList> answers) {
                         count_answer(answers.get());
                       }));
}

void QuantileRound::count_answer(const features::RangeCountsList& answers) {
  merge(answers_, answers);
  if (--missing_ == 0) station_.tell(0, note::Answered{asked_.session, std::move(answers_)});
}

}  // namespace jitstager::stager
