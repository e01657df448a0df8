// The global features that a snippet uses, as the compiler found them.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "formats/wire/data/schema.hpp"

namespace jitstager::jit {

/// A column, or a function of a record, that runs on every record.
struct Summarised {
  std::string name;
  std::string fingerprint;           ///< A hash of all the code that it can reach.
  std::vector<uint32_t> parameters;  ///< The PARAMs that it can read.
};

struct Feature {
  enum class Kind : uint8_t { count, kept, min, max, sum, mean, stddev, quantile, cov, top };
  /// What follows `global_` in a snippet, but for the last.
  static constexpr std::array<std::string_view, 10> words = {
      "count", "kept", "min", "max", "sum", "mean", "stddev", "quantile", "cov", "top"};

  Kind kind = Kind::count;
  /// The index in `FeatureUses::subjects`, if has_subject().
  uint32_t subject = 0;
  uint32_t second_subject = 0;  ///< Only for a covariance.
  /// What reads it, apart from a SERIES. The first stands for filters, fields and histograms.
  bool is_for_records = false;
  bool is_for_profile = false;
  bool is_for_steer = false;

  std::string_view word() const { return words.at(static_cast<size_t>(kind)); }
  bool has_subject() const { return kind >= Kind::min; }
  bool is_for_cooking() const { return is_for_records || is_for_profile; }
  bool is_only_for_series() const { return !is_for_cooking() && !is_for_steer; }
  /// Whether records see the step's own value of it, whatever --features says.
  bool is_always_own() const { return kind == Kind::cov || kind == Kind::top; }
  bool has_level() const { return kind == Kind::quantile || kind == Kind::top; }
};

/// A value of each record that the host works out before the kernel runs.
struct GivenValue {
  enum class Kind : uint8_t { previous, initial, when_kept, is_new, displacement, top, whole };
  static constexpr std::array<std::string_view, 7> words = {
      "previous", "initial", "when_kept", "is_new", "displacement", "top", "--whole"};
  /// The record has room for this many.
  static constexpr size_t most = 16;

  Kind kind = Kind::previous;
  uint32_t subject = 0;  ///< The index of its F in `FeatureUses::subjects`, if it has one.
  uint32_t feature = 0;  ///< For top(), the index of the feature that says where the top ends.

  std::string_view word() const { return words.at(static_cast<size_t>(kind)); }
  bool remembers() const { return kind < Kind::top; }
  bool operator==(const GivenValue&) const = default;
};

/// The subjects from which displacement() gets a record's position, one for each axis.
struct Unwrapping {
  std::vector<uint32_t> positions;
  bool is_given = false;         ///< Those are unwrapped already.
  std::vector<uint32_t> images;  ///< The image flags, if there are any.
};

struct ProfileUse {
  std::string name;
  uint32_t subject = 0;  ///< The index of its F in `FeatureUses::subjects`.
  uint32_t axes = 1;

  /// Why it cannot have these numbers of bins on its axes; empty if it can.
  std::string objection_to(const std::vector<double>& bins) const;
};

struct FeatureUses {
  /// The values that features are computed from, such as F in global_mean(F).
  std::vector<Summarised> subjects;
  std::optional<Summarised> weight;
  std::vector<Summarised> sites;  ///< The functions given to near().
  std::vector<Feature> features;
  std::vector<std::string> histograms;
  std::string id_column;  ///< The column given to kept_before().
  bool has_steer = false;
  bool steers_parameters = false;  ///< There is a STEER, and a PARAM that it could assign.
  std::vector<ProfileUse> profiles;
  std::vector<std::string> series;
  /// The texts of alert(). STEER reports each as the bit of its index, and stop() as `stop_bit`.
  std::vector<std::string> alerts;
  static constexpr size_t stop_bit = 63;

  std::vector<GivenValue> given;  ///< That of --whole is the last.
  Unwrapping unwrapping;
  std::string whole;  ///< The column of --whole.
  bool has_trigger = false;
  bool lists_ids = false;

  bool remembers() const { return std::ranges::any_of(given, &GivenValue::remembers); }
  bool has_given(GivenValue::Kind kind) const {
    return std::ranges::count(given, kind, &GivenValue::kind) > 0;
  }
  bool is_empty() const {
    return !has_steer && !has_trigger && given.empty() && series.empty() && features.empty() &&
           side_columns().empty();
  }
  /// Whether a block can be cooked only after the stagers have sent its step's feature set.
  bool needs_feature_set() const {
    return steers_parameters || !given.empty() ||
           std::ranges::any_of(features, &Feature::is_for_cooking) || !sites.empty() ||
           !id_column.empty();
  }

  /// The side columns, which a kernel writes beside its output so that the block can be summarised.
  /// In order, they hold each subject's value, the weight, two that the host fills to decide ties
  /// in top(), each histogram's slot (-1 for a kept record), each profile's bin (-1 for none), and
  /// whether the record is a site of each near(). These have a row for every input record. If
  /// kept_before() is used, a column follows with the ids of the kept records only. For --whole
  /// and when_kept(), a last one has the input row of each kept record.
  wire::Schema side_columns() const {
    wire::Schema columns(first_histogram(), {"subject", wire::Type::f64});
    columns.resize(first_sites(), {"slot", wire::Type::i32});
    columns.resize(ids(), {"site", wire::Type::u8});
    if (!id_column.empty()) columns.push_back({"id", wire::Type::u64});
    if (kept_rows()) columns.push_back({"row", wire::Type::u64});
    return columns;
  }
  /// These give positions among the side columns.
  std::optional<uint32_t> weights() const {
    return weight ? std::optional<uint32_t>(subjects.size()) : std::nullopt;
  }
  std::optional<uint32_t> tie_order() const {
    return has_given(GivenValue::Kind::top)
               ? std::optional<uint32_t>(subjects.size() + (weight ? 1 : 0))
               : std::nullopt;
  }
  size_t first_histogram() const {
    return subjects.size() + (weight ? 1 : 0) + (tie_order() ? 2 : 0);
  }
  size_t first_profile() const { return first_histogram() + histograms.size(); }
  size_t first_sites() const { return first_profile() + profiles.size(); }
  size_t ids() const { return first_sites() + sites.size(); }
  std::optional<size_t> kept_rows() const {
    if (whole.empty() && !has_given(GivenValue::Kind::when_kept)) return std::nullopt;
    return ids() + (id_column.empty() ? 0 : 1);
  }

  /// A kernel's arguments are the PARAMs, the features, and then lo, hi and bins for each histogram
  /// and for each axis of each profile. These give where those start, counted from the features.
  size_t histogram_bounds(size_t histogram) const { return features.size() + 3 * histogram; }
  size_t profile_bounds(size_t profile) const {
    size_t at = histogram_bounds(histograms.size());
    for (size_t p = 0; p < profile; ++p) at += size_t{3} * profiles[p].axes;
    return at;
  }
};

}  // namespace jitstager::jit
