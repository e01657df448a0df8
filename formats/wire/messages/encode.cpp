// From the values of messages.hpp to FlatBuffers. decode.cpp is the way back.
#include <wire_generated.h>

#include "formats/posix/error.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::wire {
namespace {

class Encoder {
 public:
  // Without forced defaults, -0.0 would compare equal to the default and come back as 0.0.
  Encoder() { b_.ForceDefaults(true); }

  template <class Root>
  std::string finish(const Root& root) {
    b_.Finish(put(root));
    return {reinterpret_cast<const char*>(b_.GetBufferPointer()), b_.GetSize()};
  }

 private:
  template <class Enum>
  static uint8_t code(Enum value) {
    return static_cast<uint8_t>(value);
  }

  template <class Range>
  auto list(const Range& items) {
    std::vector<decltype(put(*items.begin()))> encoded;
    encoded.reserve(items.size());
    for (const auto& item : items) encoded.push_back(put(item));
    return b_.CreateVector(encoded);
  }
  template <class Range>
  auto numbers(const Range& values) {
    return b_.CreateVector(values.data(), values.size());
  }

  auto put(const std::string& text) {
    // The builder would abort. Only texts can be this large, and the margin is for all the rest.
    constexpr size_t max_size = FLATBUFFERS_MAX_BUFFER_SIZE - (64 << 20);
    if (b_.GetSize() + text.size() > max_size)
      throw Error("a message between a tap and its stager exceeds the limit of 2 GiB");
    return b_.CreateString(text);
  }
  auto put(const Column& c) {
    return fb::CreateColumn(b_, put(c.name), code(c.type), put(c.openpmd_name), c.unit_si,
                            numbers(c.dimension), c.implied);
  }
  auto put(const Access& a) { return fb::CreateAccess(b_, a.array, a.offset, a.stride, a.scale); }
  auto put(const Layout& l) {
    return fb::CreateLayout(b_, list(l.columns), list(l.access), list(l.attributes));
  }
  auto put(const Box& x) {
    return fb::CreateBox(b_, code(x.shape), numbers(x.lo), numbers(x.hi), numbers(x.cell[0]),
                         numbers(x.cell[1]), numbers(x.cell[2]), put(x.boundary));
  }
  auto put(const Attribute& a) {
    return fb::CreateAttribute(b_, put(a.name), a.number, a.text ? put(*a.text) : 0);
  }
  auto put(const StepInfo& s) {
    return fb::CreateStepInfo(b_, s.timestep, s.time, put(s.units), put(s.box), list(s.attributes));
  }
  auto put(const std::pair<const std::string, std::string>& p) {
    return fb::CreateParameter(b_, put(p.first), put(p.second));
  }
  flatbuffers::Offset<fb::Operator> put(const Operator& o) {
    return fb::CreateOperator(b_, put(o.source), put(o.file), o.is_expression, list(o.parameters),
                              list(o.fields_for_kernel()), list(o.tags), list(o.arrays),
                              put(o.array), put(o.region), list(o.selection));
  }
  auto put(const RankOperator& r) { return fb::CreateRankOperator(b_, r.first, r.last, put(r.op)); }
  auto put(const std::pair<const std::string, uint32_t>& p) {
    return fb::CreateAssignment(b_, put(p.first), p.second);
  }
  auto put(const Version& v) {
    return fb::CreateVersion(b_, v.number, v.first_step, put(v.op), list(v.ranks), list(v.assigned),
                             v.awaited_timestep);
  }
  auto put(const NamedArguments::value_type& p) {
    return fb::CreateArgument(b_, put(p.first), p.second);
  }
  auto put(const Variant& v) {
    return fb::CreateVariant(b_, code(v.strategy), list(v.folded), numbers(v.stages));
  }
  auto put(const TestCost& t) {
    return fb::CreateTestCost(b_, put(t.text), t.seconds, t.undecided);
  }
  auto put(const KernelCost& e) {
    return fb::CreateKernelCost(b_, e.kernel_seconds, e.copy_seconds, e.stalled, e.compile_seconds,
                                e.mixed_tiles, put(e.variant), list(e.arguments), list(e.tests));
  }
  auto put(const Region& r) {
    return fb::CreateRegion(b_, r.size, r.file_offset, r.address, r.key);
  }
  auto put(const Faults& f) { return fb::CreateFaults(b_, f.count, f.line, code(f.kind)); }
  auto put(const Section& s) {
    return fb::CreateSection(b_, code(s.kind), list(s.schema), s.rows, numbers(s.offsets),
                             put(s.region), s.records_in, put(s.faults), s.runaways);
  }
  auto put(const Frame& f) {
    return fb::CreateFrame(b_, put(f.stream), f.rank, f.ranks, f.step, put(f.info), f.version,
                           list(f.sections), f.interval_began, f.began, f.blocked, put(f.remark),
                           f.dropped, list(f.parameters), list(f.input), put(f.summary),
                           put(f.kernel_cost), put(f.kernel), put(f.kernel_source),
                           put(f.spill_path), f.opens_alone, put(f.slabs), f.tap, f.local_step,
                           f.job, f.takes_interval);
  }
  auto put(const Hello& h) {
    return fb::CreateHello(b_, put(h.stream), h.rank, h.ranks, put(h.address), put(h.memory_path),
                           put(h.memory_name), h.resume_step, h.opens_alone, h.tap, h.local_step,
                           h.job);
  }
  auto put(const StepRange& r) { return fb::CreateStepRange(b_, r.first, r.end); }
  auto put(const OperatorSchedule& o) {
    return fb::CreateOperatorSchedule(b_, o.first_step, list(o.versions), o.swap, o.mapped,
                                      o.first_local_step, list(o.stored), numbers(o.raw_steps));
  }
  auto put(const Fence& f) { return fb::CreateFence(b_, f.swap, f.step, f.has_reached_awaited); }
  auto put(const VetRequest& v) {
    return fb::CreateVetRequest(b_, v.ticket, put(v.op), put(v.layout), put(v.variant));
  }
  auto put(const VetResult& v) {
    return fb::CreateVetResult(b_, v.ticket, v.accepted, v.ask_again);
  }
  auto put(const Release& r) { return fb::CreateRelease(b_, r.step, r.is_stored); }
  auto put(const Close& /*close*/) { return fb::CreateClose(b_); }
  auto put(const Dismiss& d) { return fb::CreateDismiss(b_, put(d.reason)); }
  auto put(const Heartbeat& h) { return fb::CreateHeartbeat(b_, h.idle, put(h.waiting_for)); }
  auto put(const FeatureUpdate& b) { return fb::CreateFeatureUpdate(b_, put(b.feature_set)); }
  auto put(const Question& q) { return fb::CreateQuestion(b_, q.step, put(q.queries)); }
  auto put(const Reply& r) { return fb::CreateReply(b_, r.step, put(r.answers)); }
  auto put(const Tuning& t) { return fb::CreateTuning(b_, code(t.placement), put(t.variant)); }
  auto put(const Phases& p) { return fb::CreatePhases(b_, p.began, p.compute, p.period); }
  auto put(const Waiting& w) { return fb::CreateWaiting(b_, w.waiting); }
  auto put(const SimulationRequests& r) {
    return fb::CreateSimulationRequests(b_, r.stop, r.interval);
  }
  auto put(const Held& h) {
    return fb::CreateHeld(b_, put(h.frame), h.is_only_summarised, h.asks_for_rows);
  }
  auto put(const RememberedRows& r) { return fb::CreateRememberedRows(b_, r.step, put(r.update)); }
  auto put(const Decision& d) { return fb::CreateDecision(b_, d.step, d.is_quiet); }
  auto put(const Ended& e) { return fb::CreateEnded(b_, e.end); }
  auto put(const ClockReading& c) { return fb::CreateClockReading(b_, c.tap, c.run); }
  auto put(const Message& message) {
    const auto body = std::visit([this](const auto& value) { return put(value).Union(); }, message);
    return fb::CreateMessage(b_, static_cast<fb::Body>(message.index() + 1), body);
  }
  auto put(const TapSettings& s) {
    return fb::CreateTapSettings(b_, code(s.transport), code(s.placement), code(s.when_late),
                                 code(s.strategy), s.memory, s.timeout, s.kernel_time_limit,
                                 put(s.spill_directory), s.same_step, code(s.when_full), s.morphs);
  }
  auto put(const std::pair<const std::string, OperatorSchedule>& p) {
    return fb::CreateStreamSchedule(b_, put(p.first), put(p.second));
  }
  auto put(const Contact& c) {
    return fb::CreateContact(b_, put(c.key), put(c.settings), put(c.host), c.port, put(c.provider),
                             list(c.addresses), list(c.fixed_schedules));
  }

  flatbuffers::FlatBufferBuilder b_;
};

}  // namespace

std::string encode(const Message& message) { return Encoder().finish(message); }
std::string encode(const Contact& contact) { return Encoder().finish(contact); }

}  // namespace jitstager::wire
