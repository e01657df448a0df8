// jitstager-vet: answers plans from the socket on its standard input with compilations, each made
// in a fork of itself under limits of CPU time and memory. It ends when the socket closes.
//
// A request is two messages: the CPU seconds allowed, and the plan. Until the answer, an empty
// message now and then says that the fork is making progress. The asker has the deadline.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "jit/cache.hpp"
#include "jit/provider.hpp"
#include "jit/vetter.hpp"

namespace jitstager::jit {
namespace {

using Compile = std::function<Compilation()>;

/// Tells the asker to start another vetter and ask again. Status 1 tells it not to.
constexpr int status_to_retry = 3;

Compilation compile_trial() {
  return provider().compile({.op = {"x > 0", "-e", true}, .layout = wire::packed_layout({{"x"}})});
}

[[noreturn]] void compile_under_limits(const Compile& compile, int cpu_seconds,
                                       const posix::File& reply) {
#ifndef JITSTAGER_SANITIZED  // A sanitizer's shadow memory is terabytes.
  const rlimit memory{vet_bytes, vet_bytes};
  ::setrlimit(RLIMIT_DATA, &memory);
#endif
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPROF, SIG_DFL);
  const itimerval limit{.it_value = {cpu_seconds, 0}};
  ::setitimer(ITIMER_PROF, &limit, nullptr);
  try {
    // What LLVM prints as it dies would mean nothing to the user.
    ::dup2(posix::File("/dev/null", O_WRONLY).descriptor(), STDERR_FILENO);
    const Compilation compilation = compile();
    if (compilation.outcome == Compilation::Outcome::crashed) ::_exit(1);
    posix::send_message(reply, encode(compilation));
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

struct Attempt {
  std::optional<std::string> compilation;  ///< Encoded.
  bool timed_out = false;
};

Attempt compile_in_fork(const Compile& compile, int cpu_seconds, const posix::File& asker) {
  auto [ours, theirs] = posix::socket_pair("the compilation");
  const pid_t child = ::fork();
  if (child < 0) ::_exit(status_to_retry);
  if (child == 0) compile_under_limits(compile, cpu_seconds, theirs);
  theirs = {};
  clockid_t cpu_clock{};
  ::clock_getcpuclockid(child, &cpu_clock);
  double used = 0;
  for (pollfd reply{ours.descriptor(), POLLIN, 0}; ::poll(&reply, 1, 100) <= 0;) {
    const double before = std::exchange(used, posix::read_clock(cpu_clock));
    if (used > before) posix::send_message(asker, "");
  }
  Attempt attempt;
  try {
    attempt.compilation = posix::receive_message(ours, max_vet_message, INFINITY);
  } catch (const Error&) {
    ::kill(child, SIGABRT);  // Its answer is too long, or it has died in the middle of it.
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  const int signal = !attempt.compilation && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  // No snippet can cause these. They come from the system's OOM killer, or from a person.
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP)
    ::_exit(status_to_retry);
  attempt.timed_out = signal == SIGPROF;
  return attempt;
}

std::string vet(const KernelPlan& plan, int cpu_seconds, const posix::File& asker) {
  const Attempt attempt =
      compile_in_fork([&plan] { return compile_cached(plan); }, cpu_seconds, asker);
  if (attempt.compilation) return *attempt.compilation;
  if (!attempt.timed_out && !compile_in_fork(compile_trial, vet_seconds, asker).compilation) {
    throw Error(
        "the compiler crashes here even on `x > 0`. It needs about 1 GiB, so check `ulimit -v`");
  }
  return encode(Compilation{
      .outcome =
          attempt.timed_out ? Compilation::Outcome::timed_out : Compilation::Outcome::crashed,
      .diagnostics = fmt::format(
          "{}: error: the compiler {} on this snippet. Look for very deep nesting, macros that "
          "multiply, or huge tables\n",
          plan.op.file,
          attempt.timed_out
              ? fmt::format("ran past its limit of {} seconds of CPU time", cpu_seconds)
              : fmt::format("crashed or ran past its memory limit of {} GiB", vet_bytes >> 30)),
      .plan_hash = hash_of(plan)});
}

void serve() {
  const posix::File socket(STDIN_FILENO, "the vetter's socket");
  posix::yield_to_others();
  provider();
  // A first compilation takes twice as long as later ones. Have it now, unless work is waiting.
  if (pollfd waiting{STDIN_FILENO, POLLIN, 0}; ::poll(&waiting, 1, 2000) == 0) compile_trial();
  while (const auto seconds = posix::receive_message(socket, max_vet_message, INFINITY)) {
    const auto plan = posix::receive_message(socket, max_vet_message, INFINITY);
    if (plan) posix::send_message(socket, vet(decode_plan(*plan), std::stoi(*seconds), socket));
  }
}

}  // namespace
}  // namespace jitstager::jit

int main() {
  const pid_t parent = ::getppid();
  try {
    jitstager::posix::reserve_standard_descriptors();
    jitstager::jit::serve();
    return 0;
  } catch (const std::exception& error) {
    // A parent that was killed has broken the socket, and nobody needs telling.
    if (::getppid() == parent) std::fprintf(stderr, "jitstager: %s\n", error.what());
    return 1;
  }
}
