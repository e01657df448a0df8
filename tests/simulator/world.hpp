// The fake clock and network. All that happens is a task in one queue, and all chance comes from
// one seed, so a seed always gives the same run.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

namespace jitstager::simulator {

/// SplitMix64. The standard library's distributions differ from one library to another.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next();
  double between(double low, double high);
  /// Both ends are included.
  uint32_t whole(uint32_t low, uint32_t high) { return low + next() % (high - low + 1); }
  bool chance(double probability) { return between(0, 1) < probability; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[next() % values.size()];
  }

 private:
  uint64_t state_;
};

struct Process {
  std::string name;
  bool is_alive = true;
  double frozen_until = 0;   ///< Its tasks wait until then.
  double delayed_until = 0;  ///< Messages to it and from it arrive no sooner.
};

/// One direction between two processes. Its messages arrive in order.
struct Route {
  double last_arrival = 0;
};

class World {
 public:
  using Task = std::function<void()>;

  /// A message takes up to `latency` seconds, unless a process is delayed.
  World(Random random, double latency, bool traces)
      : random_(random), latency_(latency), traces_(traces) {}

  double now() const { return now_; }
  Random& random() { return random_; }

  /// A dead process's tasks are dropped.
  void after(Process& process, double seconds, Task task);
  /// A process that thaws gets its messages before this runs again, as a real one polls first.
  void every(Process& process, double period, Task task);
  /// Runs `deliver` at the receiver, even if the sender has died meanwhile.
  void send(const Process& from, Process& to, Route& route, Task deliver);
  void run_next_task();

  bool traces() const { return traces_; }
  template <class... Values>
  void trace(const Process& process, fmt::format_string<Values...> format, Values&&... values) {
    if (!traces_) return;
    fmt::print("{:9.4f} {:14} {}\n", now_, process.name,
               fmt::format(format, std::forward<Values>(values)...));
  }

 private:
  struct Entry {
    Process* process;
    Task task;
    double period = 0;  ///< It is 0 for a task that runs once.
  };

  Random random_;
  double latency_;
  bool traces_;
  double now_ = 0;
  uint64_t last_entry_ = 0;
  std::map<std::pair<double, uint64_t>, Entry> queue_;  ///< By time, and then by age.
};

/// Ends the seed as a failure.
template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw std::logic_error(fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace jitstager::simulator
