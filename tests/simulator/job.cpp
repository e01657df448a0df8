#include "tests/simulator/job.hpp"

namespace jitstager::simulator {

Job::Job(Context context, uint32_t stagers, const wire::Operator& op)
    : context_(context), run_state_(context, recovery_), routes_(size_t{stagers} * stagers) {
  context.checker.note_launch();
  run_state_.start(op);
  for (uint32_t rank = 0; rank < stagers; ++rank)
    stagers_.emplace_back(context, *this, rank, stagers);
  context.disk.contact = this;
}

bool Job::is_over() const { return std::ranges::none_of(stagers_, &FakeService::is_alive); }

Link& Job::connect(ModelTap& tap, uint32_t rank, uint32_t ranks) {
  FakeService& stager = at(wire::stager_of(rank, ranks, size()));
  links_.push_back({.id = links_.size() + 1, .tap = &tap, .job = this, .stager = &stager});
  return links_.back();
}

void Job::send(uint32_t from, uint32_t to, World::Task deliver) {
  context_.world.send(at(from).process(), at(to).process(), routes_[size_t{from} * size() + to],
                      std::move(deliver));
}

void Job::abort(uint32_t rank) {
  at(rank).kill();
  for (FakeService& stager : stagers_) {
    const double seconds = context_.world.random().between(0, context_.scenario.timeout() / 2);
    context_.world.after(mpi_, seconds, [&stager] { stager.kill(); });
  }
}

void Job::interrupt() {
  for (FakeService& stager : stagers_) {
    const double seconds = context_.world.random().between(0, context_.scenario.latency);
    context_.world.after(stager.process(), seconds, [&stager] { stager.interrupt(); });
  }
}

}  // namespace jitstager::simulator
