#include "stager/scheduler/stack.hpp"

#include <algorithm>
#include <map>

#include "formats/posix/console.hpp"
#include "jit/kernel_call.h"

namespace jitstager::stager {
namespace {

/// A smaller portion would cost more in round trips than it moves.
constexpr double least_portion = 16384;

uint64_t portion(double bytes, const Request& request) {
  const auto left = static_cast<double>(request.bytes - request.granted);
  return bytes >= left ? Layer::all : bytes >= least_portion ? static_cast<uint64_t>(bytes) : 0;
}

/// Allows what can arrive before the compute phase ends.
class PhaseLayer : public Layer {
  uint64_t allowance(const Request& request, const Situation& situation) override {
    if (!situation.phases) return all;
    // A phase's edges are known to a tenth of the period, as the tap reports no smaller shift.
    const double margin = 0.1 * std::min(situation.phases->period, 2 * situation.phases->compute);
    const double left = situation.compute_left() - margin;
    if (left <= 0 || left > situation.phases->compute - 1.5 * margin) return 0;
    const double fitting =
        left * bytes_ / seconds_ - static_cast<double>(situation.bytes_in_flight);
    // However slow the link is, one portion is tried in each phase if it is idle.
    const bool may_try = situation.in_flight == 0 && left > situation.phases->compute / 2;
    return portion(may_try ? std::max(fitting, least_portion) : fitting, request);
  }

  void note_pull(const FinishedPull& pull) override {
    bytes_ = 0.9 * bytes_ + static_cast<double>(pull.bytes);
    seconds_ = 0.9 * seconds_ + std::max(pull.seconds, 1e-6);
  }

  /// Their ratio is the link's recent throughput. It starts at a cautious 10 MB/s.
  double bytes_ = 1e4;
  double seconds_ = 1e-3;
};

class InOrderLayer : public Layer {
  uint64_t allowance(const Request& /*request*/, const Situation& situation) override {
    return situation.is_next ? all : 0;
  }
};

class RateLayer : public Layer {
 public:
  explicit RateLayer(uint32_t limit) : limit_(limit) {}

 protected:
  uint64_t allowance(const Request& /*request*/, const Situation& situation) override {
    return situation.in_flight < limit_ ? all : 0;
  }

  uint32_t limit_;
};

/// Searches for the fewest concurrent pulls that still reach 90% of the best throughput seen.
class AutoRateLayer : public RateLayer {
 public:
  AutoRateLayer() : RateLayer(1) {}

 private:
  static constexpr uint32_t most = 256;

  void note_pull(const FinishedPull& pull) override {
    trial_.bytes += pull.bytes;
    trial_.seconds += pull.seconds;
    if (++pulls_ < 4 * limit_ + 4) return;
    throughputs_[limit_] = static_cast<double>(trial_.bytes) / std::max(trial_.seconds, 1e-9);
    trial_ = {};
    pulls_ = 0;

    double best = 0;
    for (const auto& [limit, throughput] : throughputs_) best = std::max(best, throughput);
    limit_ = std::find_if(throughputs_.begin(), throughputs_.end(), [best](const auto& entry) {
               return entry.second >= 0.9 * best;
             })->first;
    // The link changes, so every 16 trials only the chosen limit's throughput is kept.
    if (++trials_ % 16 == 0) throughputs_ = {{limit_, throughputs_[limit_]}};
    if (limit_ < most && !throughputs_.contains(2 * limit_)) {
      limit_ *= 2;
    } else if (limit_ > 1 && !throughputs_.contains(limit_ / 2)) {
      limit_ /= 2;
    }
  }

  std::map<uint32_t, double> throughputs_;
  FinishedPull trial_;
  uint32_t pulls_ = 0;
  uint64_t trials_ = 0;
};

/// A token bucket that holds a twentieth of a second's bytes.
class BandwidthLayer : public Layer {
 public:
  explicit BandwidthLayer(double per_second)
      : per_second_(per_second), depth_(std::max(per_second / 20, least_portion)) {}

 private:
  double tokens_at(double now) const {
    return std::min(depth_, tokens_ + (now - counted_at_) * per_second_);
  }

  uint64_t allowance(const Request& request, const Situation& situation) override {
    return portion(tokens_at(situation.now), request);
  }

  void note_grant(uint64_t bytes, double now) override {
    tokens_ = std::max(0.0, tokens_at(now) - static_cast<double>(bytes));
    counted_at_ = now;
  }

  double per_second_;
  double depth_;
  double tokens_ = 0;
  double counted_at_ = -HUGE_VAL;
};

class SnippetLayer : public Layer {
 public:
  SnippetLayer(std::shared_ptr<const jit::Kernel> kernel, const wire::Operator& snippet)
      : kernel_(std::move(kernel)),
        file_(snippet.file),
        arguments_(jit::bind(kernel_->compilation().parameters, snippet.parameters)) {
    arguments_.resize(kernel_->compilation().arguments.size());
  }

 private:
  uint64_t allowance(const Request& request, const Situation& situation) override {
    if (!kernel_) return all;
    const auto whole = [](uint64_t value) {
      return static_cast<long long>(std::min<uint64_t>(value, INT64_MAX));
    };
    wire::Faults faults;
    const bool agrees = kernel_->schedule(
        arguments_,
        {request.rank, request.ranks, whole(request.step), request.timestep, whole(request.bytes),
         situation.in_flight, whole(situation.bytes_in_flight), whole(situation.memory_free),
         situation.compute_left() > 0 ? 1 : 0, situation.now - request.arrived},
        request.attributes, faults);
    if (faults.count == 0) return agrees ? all : 0;
    warn("SCHEDULE faulted, and is left out of the stack from here on; " + file_ + " line " +
         std::to_string(faults.line) + ": " + std::string(describe(faults.kind)));
    kernel_.reset();
    return all;
  }

  std::shared_ptr<const jit::Kernel> kernel_;
  std::string file_;
  jit::Arguments arguments_;
};

std::unique_ptr<Layer> make_layer(const LayerChoice& choice, const Stack::Compile& compile) {
  using enum LayerChoice::Kind;
  switch (choice.kind) {
    case phase: return std::make_unique<PhaseLayer>();
    case in_order: return std::make_unique<InOrderLayer>();
    case rate:
      if (choice.number == 0) return std::make_unique<AutoRateLayer>();
      return std::make_unique<RateLayer>(static_cast<uint32_t>(choice.number));
    case bandwidth: return std::make_unique<BandwidthLayer>(choice.number);
    case snippet: return std::make_unique<SnippetLayer>(compile(choice.snippet), choice.snippet);
    case drain: break;
  }
  return nullptr;
}

}  // namespace

double Situation::compute_left() const {
  if (!phases) return HUGE_VAL;
  const double cycles = (now - phases->began) / phases->period;
  return std::max(0.0, phases->compute - (cycles - std::floor(cycles)) * phases->period);
}

Stack::Stack(const Schedule& schedule, const Compile& compile) : schedule_(schedule) {
  for (const LayerChoice& choice : schedule.layers) {
    if (auto layer = make_layer(choice, compile)) layers_.push_back(std::move(layer));
    if (choice.kind == LayerChoice::Kind::in_order) order_ = choice;
  }
}

uint64_t Stack::allowance(const Request& request, const Situation& situation) {
  uint64_t least = Layer::all;
  for (size_t l = 0; l < layers_.size() && least > 0; ++l)
    least = std::min(least, layers_[l]->allowance(request, situation));
  return least;
}

void Stack::note_grant(uint64_t bytes, double now) {
  for (const auto& layer : layers_) layer->note_grant(bytes, now);
}

void Stack::note_pull(const FinishedPull& pull) {
  for (const auto& layer : layers_) layer->note_pull(pull);
}

double Stack::order_of(const Request& request) const {
  if (!order_) return request.rank;
  const std::string& key = order_->key;
  double value = key == "bytes" ? static_cast<double>(request.bytes)
                 : key == "age" ? -request.arrived
                                : request.rank;
  for (const wire::Attribute& attribute : request.attributes) {
    if ("attr." + attribute.name == key && !std::isnan(attribute.number)) value = attribute.number;
  }
  return order_->number < 0 ? -value : value;
}

}  // namespace jitstager::stager
