#include "stager/protocol/peer_messages.hpp"

#include "formats/wire/messages/typed_message.hpp"

namespace jitstager::wire {
JITSTAGER_DEFINE_JSON(StepRange, first, end)
JITSTAGER_DEFINE_JSON(Hello, stream, rank, ranks, resume_step, opens_alone, tap, local_step, job)
}  // namespace jitstager::wire

namespace jitstager::stager {

JITSTAGER_DEFINE_JSON(ResumePoint, first_step, first_local_step, is_resumed, is_restart, taps,
                      other_taps, stored, job)
JITSTAGER_DEFINE_JSON(StepState, phase, waiting_for)

namespace peer {

JITSTAGER_DEFINE_JSON(Join, hello, last_session)
JITSTAGER_DEFINE_JSON(Began, session, timestep)
JITSTAGER_DEFINE_JSON(Fenced, session, swap, step, refusal)
JITSTAGER_DEFINE_JSON(StepOffered, session, step, stagers, rows)
JITSTAGER_DEFINE_JSON(StepCooked, session, metadata, rows)
JITSTAGER_DEFINE_JSON(RangesCounted, session, counts)
JITSTAGER_DEFINE_JSON(Leave, session, end, beyond, failure, lost_a_tap)
JITSTAGER_DEFINE_JSON(Open, session, stream, ranks, start, versions)
JITSTAGER_DEFINE_JSON(NewOperators, session, versions, swap, needs_every_rank, raw_steps)
JITSTAGER_DEFINE_JSON(Rescheduled, schedule)
JITSTAGER_DEFINE_JSON(FeaturesReady, session, features, is_awaited)
JITSTAGER_DEFINE_JSON(Decided, session, step, is_quiet)
JITSTAGER_DEFINE_JSON(CountRanges, session, step, queries)
JITSTAGER_DEFINE_JSON(Tuned, session, tuning)
JITSTAGER_DEFINE_JSON(Requested, session, requests)
JITSTAGER_DEFINE_JSON(Place, session, step, reservation, first_row)
JITSTAGER_DEFINE_JSON(Store, session, step, job)
JITSTAGER_DEFINE_JSON(RunMaintenance, job, work)
JITSTAGER_DEFINE_JSON(Settled, session, step, is_stored)
JITSTAGER_DEFINE_JSON(End, session, reason, is_cut_short)
JITSTAGER_DEFINE_JSON(Exit, status)
JITSTAGER_DEFINE_JSON(Hurry, session, end, is_final, is_passed_on)
JITSTAGER_DEFINE_JSON(RequestHalt, has_failed)
JITSTAGER_DEFINE_JSON(OldestSteps, by_session)

std::string encode(const Envelope& envelope) {
  const std::array ends{envelope.from, envelope.to};
  return std::string(reinterpret_cast<const char*>(ends.data()), sizeof ends) +
         wire::to_message(envelope.message);
}

Envelope decode(std::string_view bytes) {
  std::array<uint32_t, 2> ends{};
  bytes.copy(reinterpret_cast<char*>(ends.data()), sizeof ends);
  return {ends[0], ends[1], wire::from_message<Message>(bytes.substr(sizeof ends))};
}

}  // namespace peer
}  // namespace jitstager::stager
