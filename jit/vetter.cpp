#include "jit/vetter.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::jit {

Vetter::Vetter() {
  auto [ours, theirs] = posix::socket_pair("the compiler's process");
  child_ = std::make_unique<posix::Child>(
      posix::Command{.arguments = {posix::installed_path("libexec/jitstager-vet")},
                     .descriptors = {{STDIN_FILENO, theirs.descriptor()}}});
  socket_ = std::move(ours);
}

Compilation Vetter::compile(const KernelPlan& plan) {
  if (plan.op.source.size() > wire::max_snippet_size) {
    return Compilation::refusal(fmt::format("{}: error: a snippet may have at most {} KiB\n",
                                            plan.op.file, wire::max_snippet_size / 1024));
  }
  const std::scoped_lock lock(mutex_);
  posix::send_message(socket_, encode(plan));
  const auto reply =
      posix::receive_message(socket_, max_vet_message, posix::steady_time() + 6 * vet_seconds);
  if (!reply) throw Error("the compiler's process has ended");
  return decode_compilation(*reply);
}

}  // namespace jitstager::jit
