// Tells the user of a launch's alerts. The first time that a stream raises a text, it is printed
// and given to the --on-alert command. After that it is only counted.
#pragma once

#include "formats/files/step_summary.hpp"
#include "stager/control/launch.hpp"

namespace jitstager::stager {

class AlertLog {
 public:
  /// It does not wait for the command.
  void note(const files::StepSummary& step, const Launch& launch);
  /// As `status` lists them.
  Json describe() const;
  /// For the end of a launch: prints how often those were raised that came more than once.
  void print_repeats() const;

 private:
  files::AlertTally tally_;
  bool has_asked_to_stop_ = false;
};

}  // namespace jitstager::stager
