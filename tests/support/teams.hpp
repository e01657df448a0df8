// Stagers played by threads.
#pragma once

#include "formats/posix/parallel.hpp"
#include "stager/transform/team.hpp"

namespace jitstager::tests {

inline void as_team(uint32_t size, const std::function<void(stager::Team&)>& part) {
  std::vector<stager::Mailbox> mailboxes(size);
  posix::in_parallel(size, [&](size_t rank) {
    stager::Team team(rank, size, 1, mailboxes[rank],
                      [&mailboxes, rank](uint32_t to, std::string letter) {
                        mailboxes[to].deliver(rank, std::move(letter));
                      });
    team.run([&] { part(team); });
  });
}

}  // namespace jitstager::tests
