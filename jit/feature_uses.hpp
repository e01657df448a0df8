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
  enum class Kind : uint8_t { count, kept, min, max, sum, mean, stddev, quantile };
  /// What follows `global_` in a snippet.
  static constexpr std::array<std::string_view, 8> words = {"count", "kept", "min",    "max",
                                                            "sum",   "mean", "stddev", "quantile"};

  Kind kind = Kind::count;
  /// The index in `FeatureUses::subjects`, if has_subject().
  uint32_t subject = 0;
  bool only_steers = false;  ///< STEER alone reads it, so a step can be cooked without it.

  std::string_view word() const { return words.at(static_cast<size_t>(kind)); }
  bool has_subject() const { return kind >= Kind::min; }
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

  bool is_empty() const { return !has_steer && features.empty() && side_columns().empty(); }
  /// Whether a block can be cooked only after the stagers have sent its step's feature set.
  bool needs_feature_set() const {
    return has_steer || !features.empty() || !sites.empty() || !id_column.empty();
  }

  /// The side columns, which a kernel writes beside its output so that the block can be summarised.
  /// In order, they hold each subject's value, the weight, each histogram's slot (-1 for a kept
  /// record), and whether the record is a site of each near(). These have a row for every input
  /// record. If kept_before() is used, a last column has the ids of the kept records only.
  wire::Schema side_columns() const {
    wire::Schema columns(first_histogram(), {"subject", wire::Type::f64});
    columns.resize(first_sites(), {"slot", wire::Type::i32});
    columns.resize(ids(), {"site", wire::Type::u8});
    if (!id_column.empty()) columns.push_back({"id", wire::Type::u64});
    return columns;
  }
  /// These four give positions among the side columns.
  std::optional<uint32_t> weights() const {
    return weight ? std::optional<uint32_t>(subjects.size()) : std::nullopt;
  }
  size_t first_histogram() const { return subjects.size() + (weight ? 1 : 0); }
  size_t first_sites() const { return first_histogram() + histograms.size(); }
  size_t ids() const { return first_sites() + sites.size(); }
};

}  // namespace jitstager::jit
