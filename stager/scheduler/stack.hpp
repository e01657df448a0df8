// Builds the layers that a Schedule names, and combines their answers.
#pragma once

#include <functional>

#include "jit/kernel.hpp"
#include "stager/control/schedule.hpp"
#include "stager/scheduler/layer.hpp"

namespace jitstager::stager {

class Stack {
 public:
  using Compile = std::function<std::shared_ptr<const jit::Kernel>(const wire::Operator&)>;

  Stack() = default;
  /// `compile` gives the kernel of a SCHEDULE snippet.
  Stack(const Schedule& schedule, const Compile& compile);

  const Schedule& schedule() const { return schedule_; }

  /// Returns the fewest bytes that any layer allows.
  uint64_t allowance(const Request& request, const Situation& situation);
  void note_grant(uint64_t bytes, double now);
  void note_pull(const FinishedPull& pull);

  bool has_order() const { return order_.has_value(); }
  /// A step's blocks are considered in ascending order of this.
  double order_of(const Request& request) const;
  /// Whether that order is known only once all the step's blocks have come.
  bool sorts_by_attribute() const {
    return order_ && (order_->key != "rank" || order_->number < 0);
  }

 private:
  Schedule schedule_;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::optional<LayerChoice> order_;
};

}  // namespace jitstager::stager
