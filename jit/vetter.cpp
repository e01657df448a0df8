#include "jit/vetter.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::jit {
namespace {

/// For each attempt, the seconds for which the child may make no progress. The last allows for
/// loading LLVM from a cold shared file system, during which the child cannot speak.
constexpr std::array longest_stalls = {5.0, 10.0, 15.0, 60.0};

}  // namespace

Vetter::Vetter() { start(); }

// Child uses vfork and exec, which unlike fork do not disturb the memory that a fabric has pinned.
void Vetter::start() {
  auto [ours, theirs] = posix::socket_pair("the compiler's process");
  child_ = std::make_unique<posix::Child>(
      posix::Command{.arguments = {posix::installed_path("libexec/jitstager-vet")},
                     .descriptors = {{STDIN_FILENO, theirs.descriptor()}}});
  socket_ = std::move(ours);
}

Compilation Vetter::ask(const KernelPlan& plan, int cpu_seconds, double longest_stall) {
  posix::limit_sends(socket_, longest_stall);
  posix::send_message(socket_, std::to_string(cpu_seconds));
  posix::send_message(socket_, encode(plan));
  // Empty messages say that the compilation is making progress.
  std::optional<std::string> reply;
  do {
    reply = posix::receive_message(socket_, max_vet_message, posix::steady_time() + longest_stall);
  } while (reply && reply->empty());
  if (!reply) throw Error("the compiler's process has ended");
  Compilation compilation = decode_compilation(*reply);
  compilation.require_made_for(plan);
  return compilation;
}

Compilation Vetter::compile(const KernelPlan& plan, int cpu_seconds) {
  if (plan.op.source.size() > wire::max_snippet_size) {
    return Compilation::refusal(fmt::format("{}: error: a snippet may have at most {} KiB\n",
                                            plan.op.file, wire::max_snippet_size / 1024));
  }
  const std::scoped_lock lock(mutex_);
  std::string trouble;
  for (const double longest_stall : longest_stalls) {
    try {
      if (!child_) start();
      return ask(plan, cpu_seconds, longest_stall);
    } catch (const Error& error) {
      trouble = error.what();
    }
    // The socket goes with the child, so a late answer cannot be taken for a later question's.
    const bool has_said_why = child_ && child_->wait_for(0.05) == 1;
    child_.reset();
    if (has_said_why) break;
  }
  throw CompilerFailure("the compiler is failing on this host, through no fault of the snippet: " +
                        trouble);
}

}  // namespace jitstager::jit
