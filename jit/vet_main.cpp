// jitstager-vet: answers plans from the socket on its standard input with compilations, each made
// in a fork of itself under limits of time and memory. It ends when the socket closes.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "jit/cache.hpp"
#include "jit/provider.hpp"
#include "jit/vetter.hpp"

namespace jitstager::jit {
namespace {

[[noreturn]] void compile_under_limits(const KernelPlan& plan, const posix::File& reply) {
#ifndef JITSTAGER_SANITIZED  // A sanitizer's shadow memory is terabytes.
  const rlimit memory{vet_bytes, vet_bytes};
  ::setrlimit(RLIMIT_DATA, &memory);
#endif
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::alarm(vet_seconds);
  // What LLVM prints as it dies would mean nothing to the user.
  ::dup2(posix::File("/dev/null", O_WRONLY).descriptor(), STDERR_FILENO);
  try {
    posix::send_message(reply, encode(compile_cached(plan)));
  } catch (...) {
    ::_exit(1);
  }
  ::_exit(0);
}

std::string vet(const KernelPlan& plan) {
  auto [ours, theirs] = posix::socket_pair("the compilation");
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot start a compilation");
  if (child == 0) compile_under_limits(plan, theirs);
  theirs = {};
  std::optional<std::string> reply;
  try {
    reply = posix::receive_message(ours, max_vet_message, posix::steady_time() + vet_seconds + 1);
  } catch (const Error&) {
    ::kill(child, SIGALRM);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (reply) return *reply;
  const bool timed_out = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
  return encode(Compilation{
      Compilation::Outcome::gave_up,
      fmt::format(
          "{}: error: the compiler {} on this snippet. Look for very deep nesting, macros that "
          "multiply, or huge tables\n",
          plan.op.file,
          timed_out
              ? fmt::format("ran past its time limit of {} seconds", vet_seconds)
              : fmt::format("crashed or ran past its memory limit of {} GiB", vet_bytes >> 30))});
}

void serve() {
  const posix::File socket(STDIN_FILENO, "the vetter's socket");
  posix::yield_to_others();
  provider();
  // A first compilation takes twice as long as later ones. Have it now, unless work is waiting.
  if (pollfd waiting{STDIN_FILENO, POLLIN, 0}; ::poll(&waiting, 1, 2000) == 0) {
    provider().compile({.op = {"x > 0", "-e", true}, .layout = wire::packed_layout({{"x"}})});
  }
  while (const auto request = posix::receive_message(socket, max_vet_message, INFINITY)) {
    posix::send_message(socket, vet(decode_plan(*request)));
  }
}

}  // namespace
}  // namespace jitstager::jit

int main() {
  const pid_t parent = ::getppid();
  try {
    jitstager::jit::serve();
    return 0;
  } catch (const std::exception& error) {
    // A parent that was killed has broken the socket, and nobody needs telling.
    if (::getppid() == parent) fmt::print(stderr, "jitstager: {}\n", error.what());
    return 1;
  }
}
