#include <sys/stat.h>

#include <csignal>
#include <random>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "smarttap/transport/channel.hpp"
#include "stager/control/commands.hpp"
#include "tests/support/workspace.hpp"

namespace jitstager::tests {
namespace {

using transport::Channel;
using Control = Workspace;

TEST(Channel, PutsPacketsThatComeInAnyOrderBackInOrderAndTakesEachOnce) {
  const std::string key = transport::random_key();
  for (unsigned seed = 0; seed < 20; ++seed) {
    Channel caller(key, 5, Channel::Side::caller);
    Channel answerer(key, 5, Channel::Side::answerer);
    Words sent;
    Words packets;
    for (size_t size = 0; size < 300; size += 30) {
      const Words sealed =
          caller.seal(sent.emplace_back(size, 'a' + size / 30), 100 + Channel::overhead);
      packets.insert(packets.end(), sealed.begin(), sealed.end());
    }
    std::ranges::shuffle(packets, std::mt19937(seed));
    Words received;
    for (const std::string& packet : packets) {
      ASSERT_TRUE(answerer.is_new(packet));
      received = received + answerer.receive(packet);
      ASSERT_FALSE(answerer.is_new(packet));
    }
    EXPECT_EQ(received, sent) << seed;
  }
}

TEST(Channel, CarriesLongMessagesAndRefusesAllButTheNextAuthenticPacket) {
  const std::string key = transport::random_key();
  Channel caller(key, 5, Channel::Side::caller);
  Channel answerer(key, 5, Channel::Side::answerer);
  const std::string message(250, 'm');
  const Words packets = caller.seal(message, 100 + Channel::overhead);
  ASSERT_EQ(packets.size(), 3);
  for (size_t at = 0; at < packets[0].size(); ++at) {
    std::string altered = packets[0];
    altered[at] ^= 1;
    EXPECT_FALSE(answerer.expects(altered)) << at;
  }
  EXPECT_FALSE(answerer.expects(packets[1]));
  EXPECT_FALSE(caller.expects(packets[0]));
  EXPECT_FALSE(Channel(transport::random_key(), 5, Channel::Side::answerer).expects(packets[0]));
  EXPECT_FALSE(answerer.open(packets[0]));
  EXPECT_THROW(answerer.open(packets[0]), Error);
  EXPECT_FALSE(answerer.open(packets[1]));
  EXPECT_EQ(answerer.open(packets[2]), message);
}

TEST_F(Control, BadCommandsAreRefusedAndDisturbNothing) {
  const auto stagers = start_stagers({"-e", "id < 3"});
  Simulation simulation(1);
  const wire::RunDirectory directory(path("out"));
  const wire::Contact contact = directory.read_contact().value();
  EXPECT_EQ(contact.host, "127.0.0.1");
  struct stat status{};
  ::stat(path("out/.live/contact").c_str(), &status);
  EXPECT_EQ(status.st_mode & 0777, 0600);

  // Connects, lets `speak` say something given the server's greeting, and returns the reply.
  const auto converse = [&contact](const std::function<void(const posix::File&, uint64_t)>& speak) {
    const posix::File socket = posix::connect_to(contact.host, contact.port, 10);
    uint64_t id = 0;
    std::memcpy(&id, posix::receive_message(socket, 8, posix::steady_time() + 60)->data(),
                sizeof id);
    speak(socket, id);
    return posix::receive_message(socket, 1 << 20, posix::steady_time() + 60).value();
  };
  std::string recorded;
  EXPECT_THAT(converse([&](const posix::File& socket, uint64_t id) {
                recorded = Channel(contact.key, id, Channel::Side::caller)
                               .seal(wire::to_message(stager::Status()), 999)
                               .at(0);
                posix::send_message(socket, recorded);
              }),
              HasSubstr("streams"));
  EXPECT_THAT(
      converse([&](const posix::File& socket, uint64_t) { posix::send_message(socket, recorded); }),
      HasSubstr("is a replay"));
  EXPECT_THAT(
      converse([](const posix::File& socket, uint64_t) { posix::send_message(socket, "garbage"); }),
      HasSubstr("not signed"));
  EXPECT_THAT(
      converse([](const posix::File& socket, uint64_t) { socket.write("\x7f\xff\xff\xff"); }),
      HasSubstr("exceeds the limit"));
  EXPECT_THAT(converse([](const posix::File&, uint64_t) {}), HasSubstr("in time"));

  wire::Contact forged = contact;
  forged.key = transport::random_key();
  simulation.step();
  simulation.flush();
  directory.write_contact(forged);
  const Outcome refused = run({"swap", "out", "-e", "id > 3"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("key in its contact file is wrong"));
  simulation.step();
  simulation.close();
  EXPECT_EQ(stagers->finish().status, 0);
  EXPECT_THAT(steps_of().at(1).column("id"), ElementsAre(1, 2));
}

TEST_F(Control, AStaleOrDamagedContactFileIsNamed) {
  const auto stagers = start_stagers({});
  stagers->child().signal(SIGKILL);
  stagers->finish();
  const Outcome stale = run({"status", "out"});
  EXPECT_EQ(stale.status, 1);
  EXPECT_THAT(stale.err, HasSubstr("stale"));
  write("out/.live/contact", "not a contact file");
  EXPECT_THAT(run({"status", "out"}).err, HasSubstr("cannot use the contact file"));
}

TEST_F(Control, ASecondRunCannotClaimALiveDirectory) {
  const auto stagers = start_stagers({});
  const Outcome second = run({"run", "-o", "out", "--overwrite", "--", "true"});
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, HasSubstr("another run is using"));
  Simulation(1).step();
  EXPECT_EQ(stored().size(), 1);
}

TEST_F(Control, StatusAndTopShowTheRun) {
  const auto stagers = start_stagers({"-e", "id < 3", "--transport", "fabric"});
  Simulation simulation(2);
  simulation.step();
  simulation.flush();
  const Json stream = Json::parse(output_of({"status", "out", "--json"}))["streams"][0];
  EXPECT_EQ(stream["step"], 0);
  EXPECT_EQ(stream["taps"], 2);
  EXPECT_EQ(stream["kept_fraction"], 0.1);
  EXPECT_EQ(stream["transport"], "fabric");
  EXPECT_GT(stream["time_to_data"], 0);
  const auto top = start({"top", "out", "--interval", "0.05"});
  wait_until([&] {
    return top->output_so_far().find("operator 1 from step 0: -e 'id < 3'") != std::string::npos;
  });
  simulation.close();
  EXPECT_EQ(top->finish().status, 0);
}

}  // namespace
}  // namespace jitstager::tests
