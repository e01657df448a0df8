#include "tests/simulator/world.hpp"

#include <algorithm>

namespace jitstager::simulator {

uint64_t Random::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double Random::between(double low, double high) {
  return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53;
}

void World::after(Process& process, double seconds, Task task) {
  queue_.insert({{now_ + seconds, ++last_entry_}, {&process, std::move(task)}});
}

void World::every(Process& process, double period, Task task) {
  const double first = now_ + random_.between(0, period);
  queue_.insert({{first, ++last_entry_}, {&process, std::move(task), period}});
}

void World::send(const Process& from, Process& to, Route& route, Task deliver) {
  const double departure = std::max({now_, from.delayed_until, to.delayed_until});
  route.last_arrival = std::max(route.last_arrival, departure + random_.between(0, latency_));
  queue_.insert({{route.last_arrival, ++last_entry_}, {&to, std::move(deliver)}});
}

void World::run_next_task() {
  auto node = queue_.extract(queue_.begin());
  double& time = node.key().first;
  const Entry& entry = node.mapped();
  now_ = time;
  if (!entry.process->is_alive) return;
  if (entry.process->frozen_until > now_) {
    time = entry.process->frozen_until + (entry.period > 0 ? 1e-9 : 0);
  } else {
    entry.task();
    if (entry.period == 0) return;
    time += entry.period;
  }
  queue_.insert(std::move(node));
}

}  // namespace jitstager::simulator
