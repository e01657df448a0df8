// `bench metadata`: one request that goes down a tree, beside a client that asks each stager.
#include <fmt/format.h>

#include <bit>

#include "apps/bench/metadata_requests.hpp"
#include "apps/bench/results.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "formats/posix/parallel.hpp"
#include "smarttap/transport/call.hpp"

namespace jitstager::apps {
namespace {

constexpr std::array<std::pair<const char*, FileOperation>, 3> operations = {
    {{"create", FileOperation::create},
     {"inspect", FileOperation::inspect},
     {"remove", FileOperation::remove}}};
constexpr double slow_link = 0.005;
constexpr int bulk = 100;

struct Cost {
  double seconds = 0;
  double messages = 0;  ///< The messages that the client sent.
  double rounds = 0;    ///< Hops between stagers, on the longest path.
};

class Cluster {
 public:
  Cluster(uint32_t stagers, double delay)
      : ranks_(local_mpi_job(stagers,
                             {posix::installed_path("libexec/jitstager-metadata-server"),
                              scratch_.path(), fmt::to_string(delay)},
                             scratch_)) {
    while (!std::filesystem::exists(scratch_.path() / "contact")) {
      if (ranks_.wait_for(0.01)) throw Error("the benchmark's stagers did not start");
    }
    const Json contact = from_binary(posix::read_file(scratch_.path() / "contact"));
    contact.at("key").get_to(key_);
    contact.at("addresses").get_to(addresses_);
  }

  void stop() {
    ask_each(StopServing(), true);
    ranks_.wait();
  }

  Cost by_tree(FileOperation operation, size_t steps) {
    Cost cost;
    cost.seconds = time_of([&] { cost.rounds = ask(0, WorkTogether{operation, steps}); });
    cost.messages = sent_.exchange(0);
    return cost;
  }

  /// To remove all or nothing, the client needs two rounds of messages, as the tree does.
  Cost by_client(FileOperation operation, size_t steps, bool at_once) {
    const double seconds = time_of([&] {
      if (operation == FileOperation::remove)
        ask_each(WorkAlone{FileOperation::set_aside, steps}, at_once);
      ask_each(WorkAlone{operation, steps}, at_once);
    });
    return {seconds, static_cast<double>(sent_.exchange(0))};
  }

 private:
  template <class Request>
  Request::Reply ask(size_t stager, const Request& request) {
    ++sent_;
    return transport::Call(addresses_[stager], key_, request, 60).reply();
  }

  void ask_each(const auto& request, bool at_once) {
    if (at_once)
      return posix::in_parallel(addresses_.size(), [&](size_t stager) { ask(stager, request); });
    for (size_t stager = 0; stager < addresses_.size(); ++stager) ask(stager, request);
  }

  ScratchDirectory scratch_;
  posix::Child ranks_;
  std::string key_;
  std::vector<transport::Address> addresses_;
  std::atomic<int> sent_ = 0;
};

/// By operation: by the tree, by a client that asks one stager after another, and all at once.
using Costs = std::map<std::string, std::array<Cost, 3>>;

Costs measure(Cluster& cluster, int steps, int rounds) {
  std::map<std::string, std::array<std::vector<double>, 3>> times;
  Costs costs;
  for (int round = 0; round < rounds; ++round) {
    for (size_t way = 0; way < 3; ++way) {
      for (const auto& [what, operation] : operations) {
        Cost& cost = costs[what][way] = way == 0 ? cluster.by_tree(operation, steps)
                                                 : cluster.by_client(operation, steps, way == 2);
        times[what][way].push_back(cost.seconds);
        cost.seconds = median(times[what][way]);
      }
    }
  }
  return costs;
}

/// A line through points, by least squares.
std::function<double(double)> fit(const std::vector<std::pair<double, double>>& points) {
  double x = 0;
  double y = 0;
  for (const auto& point : points) {
    x += point.first / static_cast<double>(points.size());
    y += point.second / static_cast<double>(points.size());
  }
  double along = 0;
  double spread = 0;
  for (const auto& point : points) {
    along += (point.first - x) * (point.second - y);
    spread += (point.first - x) * (point.first - x);
  }
  return [=](double at) { return y + (at - x) * along / spread; };
}

/// The tree's time is taken to grow with log n, and that of asking one after another with n. Both
/// are fitted to all but the largest size, and checked against that.
void project(const std::map<uint32_t, Costs>& delayed, Rows& rows) {
  const auto& [largest, measured] = *delayed.rbegin();
  for (const auto& [what, operation] : operations) {
    std::array<std::vector<std::pair<double, double>>, 2> points;
    for (const auto& [stagers, costs] : delayed) {
      if (stagers == largest) continue;
      points[0].emplace_back(std::log2(stagers), costs.at(what)[0].seconds);
      points[1].emplace_back(stagers, costs.at(what)[1].seconds);
    }
    const auto tree = fit(points[0]);
    const auto client = fit(points[1]);
    rows.push_back({fmt::format("MODEL of {}, tree, {} stagers", what, largest),
                    tree(std::log2(largest)) / measured.at(what)[0].seconds,
                    "x what was measured"});
    rows.push_back({fmt::format("MODEL of {}, client, {} stagers", what, largest),
                    client(largest) / measured.at(what)[1].seconds, "x what was measured"});
    rows.push_back({fmt::format("MODEL of {}, 512 stagers, delayed", what),
                    100 * tree(9) / client(512), "% of asking each in turn", 1000 * client(512)});
  }
}

}  // namespace

Rows bench_metadata(const Options& options) {
  Rows rows;
  std::map<uint32_t, Costs> delayed;
  for (uint32_t stagers = 2; stagers <= 32; stagers *= 2) {
    for (const double delay : {0.0, slow_link}) {
      Cluster cluster(stagers, delay);
      for (const int steps : {1, bulk}) {
        const Costs costs = measure(cluster, steps, options.quick ? 3 : 7);
        if (delay > 0 && steps == 1) delayed[stagers] = costs;
        for (const auto& [what, operation] : operations) {
          const auto& [tree, in_turn, at_once] = costs.at(what);
          const std::string name = fmt::format("{} {}, {} stagers{}", what, steps, stagers,
                                               delay > 0 ? ", delayed" : "");
          rows.push_back({name, 100 * tree.seconds / in_turn.seconds, "% of asking each in turn",
                          1000 * in_turn.seconds});
          rows.push_back({name, 100 * tree.seconds / at_once.seconds, "% of asking all at once",
                          1000 * at_once.seconds});
        }
      }
      cluster.stop();
    }
    const auto& [tree, in_turn, at_once] = delayed[stagers].at("inspect");
    const std::string name = fmt::format("inspect, {} stagers", stagers);
    rows.push_back({name,
                    tree.messages,
                    fmt::format("messages from the client, in place of {}", in_turn.messages),
                    {},
                    1});
    rows.push_back(
        {name, tree.rounds, "rounds between stagers", {}, 2 * std::countr_zero(stagers)});
  }
  project(delayed, rows);
  return rows;
}

}  // namespace jitstager::apps
