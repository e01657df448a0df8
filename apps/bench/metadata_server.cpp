// jitstager-metadata-server OUT DELAY: one of the MPI ranks that `bench metadata` sends requests
// to. It has a stager's command socket, Communicator and PartFiles, and nothing else. Every message
// is delayed by DELAY seconds.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "apps/bench/metadata_requests.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/call.hpp"
#include "smarttap/transport/channel.hpp"
#include "stager/control/command_server.hpp"
#include "stager/service/stager_group.hpp"
#include "stager/service/worker.hpp"
#include "stager/store/part_files.hpp"

namespace jitstager::stager {
namespace {

using apps::FileOperation;
using apps::WorkAlone;
using apps::WorkTogether;
using Request = std::variant<WorkTogether, WorkAlone, apps::StopServing>;

class Server {
 public:
  Server(const char* out, double delay) : run_(out), delay_(delay) {}

  void run() {
    const std::string key = group_->all_gather(transport::random_key()).front();
    std::filesystem::create_directories(run_.root() / "parts" / std::to_string(group_->rank()));
    const CommandServer commands(posix::loopback, key, std::bind_front(&Server::answer, this));
    Json contact = {{"key", key}};
    for (const std::string& address :
         group_->all_gather(to_binary(transport::Address{posix::loopback, commands.port()})))
      contact["addresses"].push_back(from_binary(address));
    if (group_->rank() == 0)
      posix::publish_file(run_.root() / "contact", {to_binary(contact)}, posix::Durability::visible,
                          0600);
    while (!stopped_) {
      ::usleep(500);
      inbox_.run_posted();
      for (; !delayed_.empty() && delayed_.front().due <= posix::steady_time();
           delayed_.pop_front())
        group_->send(delayed_.front().kind, delayed_.front().to, std::move(delayed_.front().bytes));
      for (StagerGroup::Message& message : group_->poll()) {
        // A message's last byte counts the hops on the longest path that has led to it.
        hops_ = std::max<int>(hops_, message.bytes.back());
        message.bytes.pop_back();
        if (message.kind == StagerGroup::Kind::collective)
          mailbox_.deliver(message.from, std::move(message.bytes));
        if (message.kind == StagerGroup::Kind::protocol)
          join(std::get<WorkTogether>(wire::from_message<Request>(message.bytes)), nullptr);
      }
    }
  }

 private:
  struct Delayed {
    double due;
    StagerGroup::Kind kind;
    uint32_t to;
    std::string bytes;
  };

  void send(StagerGroup::Kind kind, uint32_t to, std::string bytes) {
    bytes += static_cast<char>(hops_ + 1);
    delayed_.push_back({posix::steady_time() + delay_, kind, to, std::move(bytes)});
  }

  PartFiles::Steps steps_of(size_t count, uint32_t parts) const {
    PartFiles::Steps steps(count, {.stream = "atoms", .part_directory = "parts"});
    for (size_t s = 0; s < steps.size(); ++s) {
      steps[s].step = s;
      for (uint32_t part = 0; part < parts; ++part) steps[s].parts.push_back({part, 1});
    }
    return steps;
  }

  void create(size_t steps) const {
    for (const files::StepSummary& step : steps_of(steps, 0))
      static_cast<void>(
          posix::File(run_.root() / part_name(step, group_->rank()), O_WRONLY | O_CREAT));
  }

  void join(const WorkTogether& request, const std::shared_ptr<std::promise<int>>& done) {
    for (const uint32_t child : children_of(group_->rank(), group_->size()))
      send(StagerGroup::Kind::protocol, child, wire::to_message(request));
    const Communicator::Post post = [this](uint32_t to, std::string message) {
      inbox_.post([this, to, message = std::move(message)] {
        send(StagerGroup::Kind::collective, to, message);
      });
    };
    worker_.run(
        [this, request,
         communicator =
             Communicator(group_->rank(), group_->size(), ++last_job_, mailbox_, post)]() mutable {
          const PartFiles::Steps steps = communicator.leads()
                                             ? steps_of(request.steps, communicator.size())
                                             : PartFiles::Steps();
          communicator.run([&] {
            if (request.operation == FileOperation::inspect)
              PartFiles(run_).inspect(communicator, steps);
            if (request.operation == FileOperation::remove)
              PartFiles(run_).remove(communicator, steps, [] {});
            if (request.operation != FileOperation::create) return;
            // As in storing a step: write the parts, gather the results, and broadcast the outcome.
            create(request.steps);
            communicator.gather(true);
            communicator.gather(communicator.broadcast(true));
          });
        },
        [this, done](std::future<void> finished) {
          finished.get();
          if (done) done->set_value(hops_);
          hops_ = 0;
        });
  }

  void work_alone(const WorkAlone& request) const {
    const FileOperation operation = request.operation;
    if (operation == FileOperation::create) return create(request.steps);
    for (const files::StepSummary& step : steps_of(request.steps, 0)) {
      const Path part = run_.root() / part_name(step, group_->rank());
      const Path set_aside = part.string() + ".removed";
      if (operation == FileOperation::inspect) static_cast<void>(std::filesystem::file_size(part));
      if (operation == FileOperation::set_aside) std::filesystem::rename(part, set_aside);
      if (operation == FileOperation::remove) std::filesystem::remove(set_aside);
    }
  }

  CommandReply answer(std::string_view message, const KeepAlive& /*keep_alive*/) {
    const auto request = wire::from_message<Request>(message);
    ::usleep(static_cast<useconds_t>(2e6 * delay_));
    if (const auto* alone = std::get_if<WorkAlone>(&request)) work_alone(*alone);
    if (std::holds_alternative<apps::StopServing>(request)) stopped_ = true;
    if (!std::holds_alternative<WorkTogether>(request)) return {};
    const auto done = std::make_shared<std::promise<int>>();
    inbox_.post([this, request, done] { join(std::get<WorkTogether>(request), done); });
    return {done->get_future().get()};
  }

  const wire::RunDirectory run_;
  const double delay_;
  const std::unique_ptr<StagerGroup> group_ = make_mpi_group();
  std::atomic<bool> stopped_ = false;
  std::deque<Delayed> delayed_;
  int hops_ = 0;
  uint64_t last_job_ = 0;
  Mailbox mailbox_;
  Inbox inbox_{[] {}};
  Worker worker_{inbox_};
};

}  // namespace
}  // namespace jitstager::stager

int main(int count, char** words) {
  return jitstager::exit_status_of([&] {
    if (count != 3)
      throw jitstager::UsageError("this program is started by `jitstager bench metadata`");
    jitstager::stager::Server(words[1], std::atof(words[2])).run();
    return 0;
  });
}
