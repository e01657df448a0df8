// Works out a step's features from its tally, runs STEER, and writes the briefing that follows.
// Exact quantiles may take some rounds of questions to whoever holds the subjects, which the caller
// passes on.
#pragma once

#include "formats/files/step_header.hpp"
#include "jit/setup.hpp"
#include "specializer/quantile_search.hpp"
#include "stager/control/launch.hpp"
#include "stager/pipeline/kernel_shelf.hpp"
#include "stager/pipeline/tally.hpp"

namespace jitstager::stager {

struct Findings {
  /// For the same step if it was only surveyed, and otherwise for the next.
  features::Briefing briefing;
  std::map<std::string, double> features;  ///< The step's own, by label.
  uint32_t rounds = 0;                     ///< Of questions.
  uint64_t bytes_moved = 0;                ///< In their answers.
  wire::Faults steer_faults;
  /// Set if the step was filtered with an earlier quantile that is far from its own, and says how
  /// far.
  std::string stale_quantile;
};

JITSTAGER_DECLARE_JSON(Findings);

/// One thread at a time uses it.
class Deliberation {
 public:
  /// `known` is the step's briefing.
  Deliberation(Tally tally, wire::Version version, features::KnowledgePointer known,
               const Launch& launch, KernelShelf& kernels);

  /// Whether advance() would run or compile a kernel.
  bool is_slow() const { return has_features_; }
  /// Takes all blocks' answers to the last probes, and returns the next; none once it is done.
  features::Probes advance(const features::Answers& answers);
  const Findings& findings() const { return findings_; }

 private:
  void open();
  void take_up(const jit::Agenda::Item& item);
  void check_used_quantile(const jit::Agenda::Item& item);
  features::Probes open_questions();
  void steer();
  void note_ids();

  Tally tally_;
  wire::Version version_;
  features::KnowledgePointer known_;
  const Launch& launch_;
  KernelShelf& kernels_;
  bool has_features_;

  std::shared_ptr<const jit::Kernel> kernel_;
  jit::Arguments arguments_;
  jit::Agenda agenda_;
  std::map<std::string, specializer::QuantileSearch> searches_;  ///< By key.
  bool has_steered_ = false;
  Findings findings_;
};

}  // namespace jitstager::stager
