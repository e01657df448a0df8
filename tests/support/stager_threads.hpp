// Stagers played by threads.
#pragma once

#include "formats/posix/parallel.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::tests {

/// Runs `part` on `size` threads at once, each with its own rank of one Communicator.
inline void as_stagers(uint32_t size, const std::function<void(stager::Communicator&)>& part) {
  std::vector<stager::Mailbox> mailboxes(size);
  posix::in_parallel(size, [&](size_t rank) {
    stager::Communicator communicator(rank, size, 1, mailboxes[rank],
                                      [&mailboxes, rank](uint32_t to, std::string message) {
                                        mailboxes[to].deliver(rank, std::move(message));
                                      });
    communicator.run([&] { part(communicator); });
  });
}

}  // namespace jitstager::tests
