#include "formats/features/summary.hpp"

#include "formats/posix/error.hpp"

namespace jitstager::features {

JITSTAGER_DEFINE_JSON(Histogram, name, lo, hi, counts, weights)
JITSTAGER_DEFINE_JSON(Summary, count, subjects, answers, sites, histograms, kept_ids, tags, used,
                      used_step, covariances, profiles, pass, tops, whole_keys, remembered,
                      bytes_exchanged)

void Summary::append(const Summary& later) {
  count += later.count;
  pass = std::max(pass, later.pass);
  bytes_exchanged += later.bytes_exchanged;
  for (size_t t = 0; t < tops.size(); ++t) tops[t].merge(later.tops.at(t));
  whole_keys.insert(whole_keys.end(), later.whole_keys.begin(), later.whole_keys.end());
  remembered.insert(remembered.end(), later.remembered.begin(), later.remembered.end());
  for (size_t s = 0; s < subjects.size(); ++s) subjects[s].merge(later.subjects.at(s));
  for (size_t s = 0; s < sites.size(); ++s) sites[s].append(later.sites.at(s));
  // Blocks that were cooked with different feature sets have answered different range queries.
  const auto range = [](const RangeCounts& answer) {
    return std::tuple(answer.query.subject, answer.query.lo, answer.query.hi);
  };
  if (std::ranges::equal(answers, later.answers, {}, range, range)) {
    merge(answers, later.answers);
  } else {
    answers.clear();
  }
  for (size_t c = 0; c < covariances.size(); ++c) covariances[c].merge(later.covariances.at(c));
  // Blocks that have had only the summary pass have no profiles or histograms.
  for (size_t p = 0; p < std::min(profiles.size(), later.profiles.size()); ++p)
    profiles[p].merge(later.profiles[p]);
  for (size_t h = 0; h < std::min(histograms.size(), later.histograms.size()); ++h) {
    Histogram& own = histograms[h];
    const Histogram& more = later.histograms.at(h);
    if (own.bins() != more.bins() || key_of(own.lo) != key_of(more.lo) ||
        key_of(own.hi) != key_of(more.hi)) {
      throw Error("the ranks disagree on the bins of the histogram '" + own.name + "'");
    }
    for (size_t slot = 0; slot < own.counts.size(); ++slot)
      own.counts[slot] += more.counts.at(slot);
    for (size_t slot = 0; slot < own.weights.size(); ++slot)
      own.weights[slot].add(more.weights.at(slot));
  }
  kept_ids.insert(kept_ids.end(), later.kept_ids.begin(), later.kept_ids.end());
  tags.insert(tags.end(), later.tags.begin(), later.tags.end());
}

uint64_t Summary::payload_bytes() const {
  uint64_t bytes = bytes_exchanged + features::payload_bytes(answers);
  for (const IdSet& keys : whole_keys) bytes += keys.encoded_size();
  for (const RememberedUpdate& update : remembered) bytes += update.payload_bytes();
  for (const Sites& some : sites) bytes += sizeof(wire::Vector3) * some.points.size();
  for (const Histogram& one : histograms) bytes += 8 * (one.counts.size() + 3 * one.weights.size());
  for (const Profile& profile : profiles) bytes += 64 * profile.filled.size();
  for (const IdSet& ids : kept_ids) bytes += ids.encoded_size();
  for (const Tag& tag : tags) bytes += tag.bin_of_row.size();
  return bytes;
}

void append(std::optional<Summary>& summary, const std::optional<Summary>& later) {
  if (summary && later) summary->append(*later);
  if (!summary) summary = later;
}

}  // namespace jitstager::features
