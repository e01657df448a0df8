#include "stager/service/notes.hpp"

namespace jitstager::wire {
JITSTAGER_DEFINE_JSON(StepRange, first, end)
}  // namespace jitstager::wire

namespace jitstager::stager {

JITSTAGER_DEFINE_JSON(KnownSimulation, taps, stored)

namespace note {

JITSTAGER_DEFINE_JSON(Join, stream, ranks, last_session, resume_step, opens_alone, tap, local_step)
JITSTAGER_DEFINE_JSON(Began, session, timestep)
JITSTAGER_DEFINE_JSON(Rescheduled, schedule)
JITSTAGER_DEFINE_JSON(Hurry, session, end, is_final, is_passed_on)
JITSTAGER_DEFINE_JSON(Fenced, session, swap, step, refusal)
JITSTAGER_DEFINE_JSON(StepCooked, session, metadata)
JITSTAGER_DEFINE_JSON(Answered, session, answers)
JITSTAGER_DEFINE_JSON(FeaturesReady, session, feature_set)
JITSTAGER_DEFINE_JSON(Asked, session, step, queries)
JITSTAGER_DEFINE_JSON(Tuned, session, tuning)
JITSTAGER_DEFINE_JSON(Counted, session, step, metadata)
JITSTAGER_DEFINE_JSON(Store, session, step, job)
JITSTAGER_DEFINE_JSON(RunMaintenance, job, kind)
JITSTAGER_DEFINE_JSON(Halt, has_failed)
JITSTAGER_DEFINE_JSON(Leave, session, end, beyond, failure, lost_a_tap)
JITSTAGER_DEFINE_JSON(OperatorSchedule, session, stream, ranks, first_step, versions, swap,
                      is_resumed, first_local_step, simulation)
JITSTAGER_DEFINE_JSON(Overdue, by_session)
JITSTAGER_DEFINE_JSON(Place, session, step, reservation, first_row)
JITSTAGER_DEFINE_JSON(Settled, session, step, is_stored)
JITSTAGER_DEFINE_JSON(End, session, reason, is_cut_short)
JITSTAGER_DEFINE_JSON(Exit, status)

namespace {

template <size_t Index = 0>
Note decode_kind(size_t kind, const Json& body) {
  if constexpr (Index + 1 < std::variant_size_v<Note>) {
    if (kind != Index) return decode_kind<Index + 1>(kind, body);
  }
  std::variant_alternative_t<Index, Note> value;
  body.get_to(value);
  return value;
}

}  // namespace

std::string encode(const Note& note) {
  Json body = std::visit([](const auto& value) { return Json(value); }, note);
  return to_binary(Json::array({note.index(), std::move(body)}));
}

Note decode(std::string_view bytes) {
  const Json parsed = from_binary(bytes);
  return decode_kind(parsed.at(0), parsed.at(1));
}

}  // namespace note
}  // namespace jitstager::stager
