// Joins what a stager and the stagers below it in the tree report on one session's steps, and
// passes that on to its parent. So stager 0 hears from as many stagers as it has children.
#pragma once

#include "stager/protocol/actions.hpp"

namespace jitstager::stager {

/// How many reports on a step a stager gets: its own, and one from each child, if they cover any of
/// the session's `ranks`.
size_t count_reporters(uint32_t stager, uint32_t stagers, uint32_t ranks);

/// Joins reports that are keyed by their senders, and so are in the order of their ranks.
peer::StepCooked join_reports(const std::map<uint32_t, peer::StepCooked>& reports);

class SubtreeReports {
 public:
  SubtreeReports(const peer::Open& session, Outbox& out)
      : out_(out), reporters_(count_reporters(out.rank, out.stagers, session.ranks)) {}

  void hear(uint32_t stager, const peer::StepOffered& offered);
  void hear(uint32_t stager, const peer::StepCooked& cooked);
  void hear(uint32_t stager, const peer::RangesCounted& counted);

  /// Call it before the features go on to the children.
  void note_features(const features::FeatureSet& features);
  void note_settled(uint64_t step) { cooked_.erase(step); }
  /// Whether stager 0 has yet to be asked, through this stager, to hurry so far.
  bool is_news(const peer::Hurry& hurry) {
    return std::exchange(hurried_, std::max(hurried_, hurry.end)) < hurry.end;
  }
  /// Adds the later steps that have been begun here, and of which stager 0 may never hear
  /// otherwise.
  void add_begun_steps(peer::Leave& leave) const;

 private:
  struct Cooked {
    std::map<uint32_t, peer::StepCooked> reports;
    bool awaits_features = false;  ///< The last pass has been reported, and another is to come.
    bool is_reported_as_held = false;
  };

  Outbox& out_;
  size_t reporters_;
  std::map<uint64_t, std::pair<size_t, peer::StepOffered>> offered_;  ///< With the reports so far.
  std::map<uint64_t, Cooked> cooked_;
  uint64_t hurried_ = 0;
  size_t counters_ = 0;
  features::RangeCountsList counts_;
};

}  // namespace jitstager::stager
