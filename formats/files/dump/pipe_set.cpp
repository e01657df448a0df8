#include "formats/files/dump/pipe_set.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "formats/posix/error.hpp"

namespace jitstager::files {

PipeSet::PipeSet(const std::vector<Path>& paths) {
  for (const Path& path : paths) {
    if (std::filesystem::is_fifo(path))
      pipes_[path].file = posix::File(path, O_RDONLY | O_NONBLOCK);
  }
}

void PipeSet::Pipe::take_in() {
  std::array<char, 1 << 16> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init): read fills it
  const ssize_t count = ::read(file.descriptor(), bytes.data(), bytes.size());
  if (count < 0 && errno != EAGAIN && errno != EINTR) throw_errno("cannot read " + file.name());
  if (count > 0) unread.append(bytes.data(), count);
  if (count == 0) file = {};
}

std::optional<std::string> PipeSet::read(const Path& path) {
  Pipe& wanted = pipes_.at(path);
  if (wanted.file && wanted.unread.empty()) {
    // poll passes over the descriptor of a closed file, and reports no end before a writer has
    // come.
    std::vector<Pipe*> order{&wanted};
    for (auto& [other, pipe] : pipes_) {
      if (&pipe != &wanted) order.push_back(&pipe);
    }
    std::vector<pollfd> waiting;
    waiting.reserve(order.size());
    for (const Pipe* pipe : order) waiting.push_back({pipe->file.descriptor(), POLLIN, 0});
    ::poll(waiting.data(), waiting.size(), 100);
    for (size_t p = 0; p < order.size() && wanted.unread.empty(); ++p) {
      if (waiting[p].revents != 0) order[p]->take_in();
    }
  }
  if (wanted.file && wanted.unread.empty()) return std::nullopt;
  return std::exchange(wanted.unread, {});
}

}  // namespace jitstager::files
