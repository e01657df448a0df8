// Child processes, background threads, and where the project's other binaries are.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "formats/posix/file.hpp"

namespace jitstager::posix {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

struct Command {
  std::vector<std::string> arguments;  ///< The first is looked up in PATH.
  Environment environment = current_environment();
  std::map<int, int> descriptors;  ///< Maps a descriptor of the child's to one of ours.
  Path directory;                  ///< Its working directory; empty for ours.
  int signal_when_orphaned = 0;    ///< Sent to the child when the starting thread ends.
};

/// A running program in a session of its own, so that a Ctrl-C reaches only its parent, which
/// decides the order of stopping. The destructor kills it, with its process group, if it still
/// runs.
class Child {
 public:
  explicit Child(const Command& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  /// Returns the exit status, or 128 plus the fatal signal. Returns nullopt if the child still runs
  /// after `seconds`.
  std::optional<int> wait_for(double seconds);
  int wait();
  /// Returns the peak resident bytes of the child or of its largest descendant, whichever is more.
  /// It is valid once the child has ended.
  uint64_t peak_memory() const { return peak_memory_; }
  /// Signals the child's process group.
  void signal(int number) const;

 private:
  void reap(int flags);

  pid_t pid_ = 0;
  uint64_t peak_memory_ = 0;
  std::optional<int> status_;
};

/// Raises the soft limit on open descriptors to the hard one.
void raise_open_file_limit();

/// The bytes that this process may still map before it meets `ulimit -v` or `ulimit -d`.
uint64_t room_under_memory_limits();

/// Replaces this program with the one at the path `arguments[0]`.
[[noreturn]] void become(std::vector<std::string> arguments);

/// Returns the program that a shell would run for `name`, if there is one.
std::optional<Path> find_program(const std::string& name);

/// Resolves a path such as "libexec/jitstager-stage" in the tree that holds the calling binary.
Path installed_path(const Path& relative);

/// The kernel's id of the calling thread. glibc has `gettid` only from 2.30 on.
pid_t thread_id();

/// The calling thread, and those it starts, keep their fair share of the CPU but no longer preempt
/// a running thread when they wake. Where cores are shared, that thread would be the simulation's.
void yield_to_others();

/// Starts a thread that yields to others, takes no signals, has room on its stack and has the
/// default floating-point environment, whatever the host program has set up for its own threads.
std::thread start_quiet_thread(std::function<void()> body);

}  // namespace jitstager::posix
