#include "stager/protocol/subtree_reports.hpp"

namespace jitstager::stager {

size_t count_reporters(uint32_t stager, uint32_t stagers, uint32_t ranks) {
  const auto has_taps = [=](uint32_t first, uint32_t end) {
    return wire::first_rank_of(first, ranks, stagers) < wire::first_rank_of(end, ranks, stagers);
  };
  size_t count = has_taps(stager, stager + 1) ? 1 : 0;
  for (const uint32_t child : children_of(stager, stagers))
    count += has_taps(child, std::min(2 * child - stager, stagers)) ? 1 : 0;
  return count;
}

peer::StepCooked join_reports(const std::map<uint32_t, peer::StepCooked>& reports) {
  peer::StepCooked joined = reports.begin()->second;
  for (auto later = std::next(reports.begin()); later != reports.end(); ++later) {
    joined.metadata.append(later->second.metadata);
    joined.rows.insert(joined.rows.end(), later->second.rows.begin(), later->second.rows.end());
  }
  return joined;
}

void SubtreeReports::hear(uint32_t /*stager*/, const peer::StepOffered& offered) {
  auto& [reports, joined] =
      offered_.try_emplace(offered.step, 0, peer::StepOffered{offered.session, offered.step})
          .first->second;
  joined.stagers += offered.stagers;
  joined.rows.insert(offered.rows.begin(), offered.rows.end());
  if (++reports == reporters_)
    out_.to_stager(parent_of(out_.rank), std::move(offered_.extract(offered.step).mapped().second));
}

void SubtreeReports::hear(uint32_t stager, const peer::StepCooked& cooked) {
  Cooked& step = cooked_[cooked.metadata.summary.step];
  step.reports[stager] = cooked;
  if (step.reports.size() < reporters_ || step.awaits_features) return;
  peer::StepCooked joined = join_reports(step.reports);
  if (joined.metadata.is_held && step.is_reported_as_held) return;
  step.awaits_features = joined.metadata.is_only_summarised;
  step.is_reported_as_held = joined.metadata.is_held && !step.awaits_features;
  out_.to_stager(parent_of(out_.rank), std::move(joined));
}

void SubtreeReports::hear(uint32_t /*stager*/, const peer::RangesCounted& counted) {
  merge(counts_, counted.counts);
  if (++counters_ <= children_of(out_.rank, out_.stagers).size()) return;
  counters_ = 0;
  out_.to_stager(parent_of(out_.rank),
                 peer::RangesCounted{counted.session, std::exchange(counts_, {})});
}

void SubtreeReports::note_features(const features::FeatureSet& features) {
  const auto step = cooked_.find(features.step);
  if (!features.is_own || step == cooked_.end()) return;
  step->second.awaits_features = false;
  std::erase_if(step->second.reports,
                [](const auto& report) { return report.second.metadata.is_only_summarised; });
}

void SubtreeReports::add_begun_steps(peer::Leave& leave) const {
  for (auto step = cooked_.lower_bound(leave.end); step != cooked_.end(); ++step) {
    for (const auto& [stager, report] : step->second.reports)
      leave.beyond[step->first] = report.metadata.summary.timestep;
  }
}

}  // namespace jitstager::stager
