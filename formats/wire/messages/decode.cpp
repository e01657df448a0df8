// From FlatBuffers to the values of messages.hpp. The verifier proves that the bytes can be read;
// the checks here prove that the values can be acted on.
#include <wire_generated.h>

#include <cstring>

#include "formats/posix/error.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::wire {
namespace {

void require(bool condition, const char* problem) {
  if (!condition) throw Error(std::string("malformed frame or message: ") + problem);
}

template <class Enum>
Enum up_to(Enum last, uint8_t code) {
  require(code <= static_cast<uint8_t>(last), "a code is unknown");
  return static_cast<Enum>(code);
}

// The verifier does not check that a vector's elements are aligned, so they are copied as bytes.
template <class Number>
std::vector<Number> numbers(const flatbuffers::Vector<Number>* encoded) {
  std::vector<Number> values(encoded != nullptr ? encoded->size() : 0);
  if (!values.empty()) std::memcpy(values.data(), encoded->Data(), values.size() * sizeof(Number));
  return values;
}

template <size_t Size>
std::array<double, Size> fixed(const flatbuffers::Vector<double>* encoded) {
  const std::vector<double> values = numbers(encoded);
  require(values.size() == Size, "a vector has the wrong length");
  std::array<double, Size> result{};
  std::ranges::copy(values, result.begin());
  return result;
}

struct Decoder {
  template <class Item>
  static auto list(const flatbuffers::Vector<flatbuffers::Offset<Item>>* encoded) {
    std::vector<decltype(get(encoded->Get(0)))> items;
    if (encoded == nullptr) return items;
    for (const Item* item : *encoded) items.push_back(get(item));
    return items;
  }
  template <class Encoded>
  static auto map(const Encoded* encoded) {
    const auto pairs = list(encoded);
    return std::map(pairs.begin(), pairs.end());
  }

  static std::string get(const flatbuffers::String* text) {
    return text != nullptr ? text->str() : "";
  }
  static Column get(const fb::Column* c) {
    return {get(c->name()), up_to(Type::text, c->type()), get(c->openpmd_name()),
            c->unit_si(),   fixed<7>(c->dimension()),     c->implied()};
  }
  static Access get(const fb::Access* a) {
    return {a->array(), a->offset(), a->stride(), a->scale()};
  }
  static Layout get(const fb::Layout* l) {
    Layout layout{list(l->columns()), list(l->access()), list(l->attributes())};
    require(layout.columns.size() == layout.access.size(), "a layout lacks a column's place");
    return layout;
  }
  static Box get(const fb::Box* x) {
    return {up_to(Box::Shape::general, x->shape()),
            fixed<3>(x->lo()),
            fixed<3>(x->hi()),
            {fixed<3>(x->a()), fixed<3>(x->b()), fixed<3>(x->c())},
            get(x->boundary())};
  }
  static Attribute get(const fb::Attribute* a) {
    return {get(a->name()), a->number(),
            a->text() != nullptr ? std::optional(get(a->text())) : std::nullopt};
  }
  static StepInfo get(const fb::StepInfo* s) {
    return {s->timestep(), s->time(), get(s->units()), get(s->box()), list(s->attributes())};
  }
  static std::pair<std::string, std::string> get(const fb::Parameter* p) {
    return {get(p->name()), get(p->value())};
  }
  static Operator get(const fb::Operator* o) {
    return {get(o->source()),
            get(o->file()),
            o->is_expression(),
            map(o->parameters()),
            list(o->fields()),
            list(o->tags()),
            {},
            list(o->arrays()),
            get(o->array()),
            get(o->region()),
            map(o->selection())};
  }
  static RankOperator get(const fb::RankOperator* r) {
    return {r->first(), r->last(), get(r->op())};
  }
  static std::pair<std::string, uint32_t> get(const fb::Assignment* a) {
    return {get(a->name()), a->version()};
  }
  static Version get(const fb::Version* v) {
    return {v->number(),      v->first_step(),    get(v->op()),
            list(v->ranks()), map(v->assigned()), v->awaited_timestep()};
  }
  static std::pair<std::string, uint64_t> get(const fb::Argument* a) {
    return {get(a->name()), a->bits()};
  }
  static Variant get(const fb::Variant* v) {
    return {up_to(Strategy::clustered, v->strategy()), map(v->folded()), numbers(v->stages())};
  }
  static TestCost get(const fb::TestCost* t) {
    return {get(t->text()), t->seconds(), t->undecided()};
  }
  static KernelCost get(const fb::KernelCost* e) {
    if (e == nullptr) return {};
    return {e->kernel_seconds(), e->copy_seconds(), e->stalled(),        e->compile_seconds(),
            e->mixed_tiles(),    get(e->variant()), map(e->arguments()), list(e->tests())};
  }
  static Region get(const fb::Region* r) {
    return {r->size(), r->file_offset(), r->address(), r->key()};
  }
  static Faults get(const fb::Faults* f) {
    return {f->count(), f->line(), up_to(FaultKind::too_many_sites, f->kind())};
  }
  static Section get(const fb::Section* s) {
    Section section{up_to(Section::Kind::cells, s->kind()),
                    list(s->schema()),
                    s->rows(),
                    numbers(s->offsets()),
                    get(s->region()),
                    s->records_in(),
                    get(s->faults()),
                    s->runaways()};
    require(section.schema.size() <= max_columns, "there are too many columns");
    require(section.offsets.size() == section.schema.size(), "a column has no offset");
    // Under `--fields none`, the records that a tap keeps are only counted.
    require(section.rows == 0 || !section.schema.empty() ||
                section.kind == Section::Kind::cooked_records,
            "there are records but no columns");
    for (size_t c = 0; c < section.schema.size(); ++c) {
      const uint64_t size = section.region.size;
      require(section.offsets[c] <= size &&
                  section.rows <= (size - section.offsets[c]) / width(section.schema[c].type),
              "a column lies outside its buffer");
    }
    return section;
  }
  static Frame get(const fb::Frame* f) {
    Frame frame{get(f->stream()),     f->rank(),
                f->ranks(),           f->step(),
                get(f->info()),       f->version(),
                list(f->sections()),  f->interval_began(),
                f->began(),           f->blocked(),
                get(f->remark()),     f->dropped(),
                map(f->parameters()), list(f->input()),
                get(f->summary()),    get(f->kernel_cost()),
                get(f->kernel()),     get(f->kernel_source()),
                get(f->spill_path()), f->opens_alone(),
                get(f->slabs()),      f->tap(),
                f->local_step(),      f->job(),
                f->takes_interval()};
    check_stream_name(frame.stream);
    require(frame.rank < frame.ranks, "the rank is out of range");
    return frame;
  }
  static Hello get(const fb::Hello* h) {
    Hello hello{get(h->stream()),
                h->rank(),
                h->ranks(),
                get(h->address()),
                get(h->memory_path()),
                get(h->memory_name()),
                h->resume_step(),
                h->opens_alone(),
                h->tap(),
                h->local_step(),
                h->job()};
    check_stream_name(hello.stream);
    require(hello.rank < hello.ranks, "the rank is out of range");
    return hello;
  }
  static StepRange get(const fb::StepRange* r) { return {r->first(), r->end()}; }
  static OperatorSchedule get(const fb::OperatorSchedule* o) {
    return {
        o->first_step(),   list(o->versions()),    o->swap(), o->mapped(), o->first_local_step(),
        list(o->stored()), numbers(o->raw_steps())};
  }
  static Message get(const fb::Message* m) {
    if (const auto* hello = m->body_as_Hello()) return get(hello);
    if (const auto* frame = m->body_as_Frame()) return get(frame);
    if (const auto* operator_schedule = m->body_as_OperatorSchedule())
      return get(operator_schedule);
    if (const auto* f = m->body_as_Fence())
      return Fence{f->swap(), f->step(), f->has_reached_awaited()};
    if (const auto* v = m->body_as_VetRequest()) {
      return VetRequest{v->ticket(), get(v->op()), get(v->layout()), get(v->variant())};
    }
    if (const auto* v = m->body_as_VetResult())
      return VetResult{v->ticket(), v->accepted(), v->ask_again()};
    if (const auto* r = m->body_as_Release()) return Release{r->step(), r->is_stored()};
    if (const auto* d = m->body_as_Dismiss()) return Dismiss{get(d->reason())};
    if (const auto* h = m->body_as_Heartbeat()) return Heartbeat{h->idle(), get(h->waiting_for())};
    if (const auto* b = m->body_as_FeatureUpdate()) return FeatureUpdate{get(b->feature_set())};
    if (const auto* q = m->body_as_Question()) return Question{q->step(), get(q->queries())};
    if (const auto* r = m->body_as_Reply()) return Reply{r->step(), get(r->answers())};
    if (const auto* t = m->body_as_Tuning()) {
      return Tuning{up_to(Placement::stager, t->placement()), get(t->variant())};
    }
    if (const auto* p = m->body_as_Phases()) return Phases{p->began(), p->compute(), p->period()};
    if (const auto* w = m->body_as_Waiting()) return Waiting{w->waiting()};
    if (const auto* c = m->body_as_ClockReading()) return ClockReading{c->tap(), c->run()};
    if (const auto* r = m->body_as_SimulationRequests())
      return SimulationRequests{r->stop(), r->interval()};
    if (const auto* h = m->body_as_Held())
      return Held{get(h->frame()), h->is_only_summarised(), h->asks_for_rows()};
    if (const auto* r = m->body_as_RememberedRows())
      return RememberedRows{r->step(), get(r->update())};
    if (const auto* d = m->body_as_Decision()) return Decision{d->step(), d->is_quiet()};
    if (const auto* e = m->body_as_Ended()) return Ended{e->end()};
    require(m->body_as_Close() != nullptr, "its kind is unknown");
    return Close{};
  }
  static TapSettings get(const fb::TapSettings* s) {
    return {up_to(Transport::null, s->transport()),
            up_to(Placement::automatic, s->placement()),
            up_to(WhenLate::wait, s->when_late()),
            up_to(Strategy::clustered, s->strategy()),
            s->memory(),
            s->timeout(),
            s->kernel_time_limit(),
            get(s->spill_directory()),
            s->same_step(),
            up_to(WhenFull::drop, s->when_full()),
            s->morphs()};
  }
  static std::pair<std::string, OperatorSchedule> get(const fb::StreamSchedule* s) {
    return {get(s->stream()), get(s->operator_schedule())};
  }
  static Contact get(const fb::Contact* c) {
    return {get(c->key()),      get(c->settings()),   get(c->host()),           c->port(),
            get(c->provider()), list(c->addresses()), map(c->fixed_schedules())};
  }
};

template <class Root>
auto verify_and_decode(std::string_view bytes) {
  require(bytes.size() >= 8 && bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE,
          "its size is impossible");
  std::vector<uint64_t> aligned(bytes.size() / 8 + 1);
  std::memcpy(aligned.data(), bytes.data(), bytes.size());
  const auto* data = reinterpret_cast<const uint8_t*>(aligned.data());
  flatbuffers::Verifier verifier(data, bytes.size());
  require(verifier.VerifyBuffer<Root>(nullptr), "it is not a sound FlatBuffer");
  return Decoder::get(flatbuffers::GetRoot<Root>(data));
}

}  // namespace

Message decode_message(std::string_view bytes) { return verify_and_decode<fb::Message>(bytes); }
Contact decode_contact(std::string_view bytes) { return verify_and_decode<fb::Contact>(bytes); }

}  // namespace jitstager::wire
