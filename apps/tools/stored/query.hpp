// Reads the records that `export --where` and `--piece` choose, and as little else as it can.
#pragma once

#include "apps/cli/options.hpp"
#include "formats/wire/run/catalogue.hpp"
#include "stager/cook/reader_filter.hpp"

namespace jitstager::apps {

class Query {
 public:
  explicit Query(const ExportOptions& options);

  bool selects() const { return kernels_ || piece_; }
  /// Throws UsageError if the expression does not fit the step.
  void check(const files::StepHeader& header) const;
  wire::Table read(const wire::Location& location, const std::string& stream, uint64_t step);
  /// Says on standard error how much of what --where was given it has skipped.
  void report() const;

 private:
  struct Count {
    uint64_t records = 0;
    uint64_t bytes = 0;
  };

  wire::Operator op_;
  std::optional<int64_t> piece_;
  std::unique_ptr<stager::KernelCache> kernels_;
  std::map<std::pair<std::string, uint64_t>, std::pair<Count, Count>>
      counts_;  ///< What each step holds, and what was read.
};

}  // namespace jitstager::apps
