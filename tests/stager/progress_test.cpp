// How stagers tell that one of them is stuck, and the failures of what carries their messages.
#include <rdma/fi_errno.h>

#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/endpoint.hpp"
#include "stager/protocol/progress_monitor.hpp"
#include "stager/service/stager_group.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using ::testing::ThrowsMessage;

/// Three members, which tick once a second.
class Progress : public ::testing::Test {
 protected:
  void pass(int seconds, const std::vector<uint32_t>& running, std::optional<uint32_t> working) {
    for (int second = 0; second < seconds; ++second) {
      ++now;
      for (const uint32_t rank : running) members[rank].tick(now, rank == working);
      for (const uint32_t rank : running) {
        for (const uint32_t to : members[rank].listeners()) {
          if (std::ranges::count(running, to) > 0) members[to].hear(rank, members[rank].report());
        }
      }
    }
  }

  double now = 0;
  std::vector<stager::ProgressMonitor> members{{0, 3, 1, 0}, {1, 3, 1, 0}, {2, 3, 1, 0}};
};

TEST_F(Progress, OneMembersWorkCountsForAllAndBeingAliveDoesNot) {
  pass(100, {0, 1, 2}, 2);
  for (const stager::ProgressMonitor& member : members) EXPECT_LE(member.state().idle, 1);
  pass(100, {0, 1, 2}, std::nullopt);
  for (const stager::ProgressMonitor& member : members) {
    EXPECT_EQ(member.state().idle, 100);
    EXPECT_LE(member.state().silence, 1);
  }
}

TEST_F(Progress, AllNameAFrozenMemberAndTheOthersWorkDoesNotCount) {
  pass(10, {0, 1}, 1);
  for (const int rank : {0, 1}) {
    EXPECT_EQ(members[rank].state().quietest, 2);
    EXPECT_EQ(members[rank].state().silence, 10);
    EXPECT_EQ(members[rank].state().idle, 10);
  }
  pass(3, {0, 1, 2}, 1);
  EXPECT_LE(members[1].state().idle, 1);
  pass(10, {1, 2}, 1);
  EXPECT_EQ(members[2].state().quietest, 0);
  EXPECT_EQ(members[2].state().silence, 10);
}

TEST_F(Progress, ASuspensionOfTheWholeJobIsNobodysSilence) {
  now += 3600;
  members[0].tick(now, false);
  EXPECT_LE(members[0].state().silence, 4);
}

using Messages = Workspace;

TEST_F(Messages, OfAnySizeComeWholeAndInOrderThoughMpiCountsInAnInt) {
  using Kind = stager::StagerGroup::Kind;
  const auto group = stager::make_mpi_group(10);
  const Words sent = {"", std::string(10, 'a'), "0123456789abcdefghijk", "z"};
  for (const std::string& bytes : sent) group->send(Kind::protocol, 0, bytes);
  group->send(Kind::report, 0, std::string(25, 'r'));
  Words received;
  while (received.size() < sent.size()) {
    for (const stager::StagerGroup::Message& message : group->await())
      received.push_back(message.bytes);
  }
  EXPECT_EQ(received, sent);
  EXPECT_EQ(group->poll_reports().at(0).bytes, std::string(25, 'r'));
}

TEST_F(Messages, TooLongForTheirSocketsPrefixAreRefusedAndNotCutShort) {
  const posix::Mapping untouched((size_t{1} << 32) + 1);
  EXPECT_THAT([&] { posix::send_message(posix::socket_pair("a peer").first, untouched.bytes()); },
              ThrowsMessage<Error>(HasSubstr("limit of 4 GiB")));
}

/// A real endpoint, but for the functions of its completion queue that a test replaces.
class CompletionQueue : public ::testing::Test {
 protected:
  CompletionQueue() { endpoint.domain().completions()->ops = &functions; }
  ~CompletionQueue() override { endpoint.domain().completions()->ops = real; }

  transport::Endpoint endpoint{"", posix::loopback};
  fi_ops_cq* real = endpoint.domain().completions()->ops;
  fi_ops_cq functions = *real;
};

TEST_F(CompletionQueue, ThatFailsIsAnError) {
  endpoint.poll(0.001);
  functions.read = [](fid_cq*, void*, size_t) -> ssize_t { return -FI_EIO; };
  EXPECT_THAT([&] { endpoint.poll(0); },
              ThrowsMessage<Error>(HasSubstr("fi_cq_read failed: Input/output error")));
}

TEST_F(CompletionQueue, ErrorWithoutAPeerIsKeptToExplainThatPeersSilence) {
  functions.read = [](fid_cq*, void*, size_t) -> ssize_t { return -FI_EAVAIL; };
  functions.readerr = [](fid_cq*, fi_cq_err_entry* error, uint64_t) -> ssize_t {
    error->err = FI_ETRUNC;
    return 1;
  };
  endpoint.poll(0);
  EXPECT_THAT(endpoint.last_error(), HasSubstr("Truncation"));
}

}  // namespace
}  // namespace jitstager::tests
