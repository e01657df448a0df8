// The recorded steps that `replay` and `check` read.
#pragma once

#include <set>

#include "apps/cli/values.hpp"
#include "formats/files/step_source.hpp"

namespace jitstager::apps {

/// The steps that the options choose. Coordinates that an earlier run only worked out from other
/// columns are left out, as this one will work them out again.
class Input {
 public:
  /// With `quiet` it gives no warnings and does not follow, for a second pass over the same files.
  Input(const InputOptions& options, size_t threads, bool quiet = false);

  std::optional<files::InputStep> next();

 private:
  Selection selection_;
  std::vector<std::string> only_;
  std::set<std::string> warned_;
  std::unique_ptr<files::StepSource> source_;
};

/// Whether the inputs can be read a second time, which a pipe cannot.
bool can_reread(const InputOptions& options);

}  // namespace jitstager::apps
