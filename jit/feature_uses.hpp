// What a snippet asks of the whole simulation, as the compiler found it.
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
  std::string fingerprint;           ///< Of all the code that it can reach.
  std::vector<uint32_t> parameters;  ///< The PARAMs that it can read.
};

struct Feature {
  enum class Kind : uint8_t { count, kept, min, max, sum, mean, stddev, quantile };
  /// What follows `global_` in a snippet.
  static constexpr std::array<std::string_view, 8> words = {"count", "kept", "min",    "max",
                                                            "sum",   "mean", "stddev", "quantile"};

  Kind kind = Kind::count;
  uint32_t subject = 0;
  bool only_steers = false;  ///< STEER alone reads it, so a step can be cooked without it.

  std::string_view word() const { return words.at(static_cast<size_t>(kind)); }
  bool has_subject() const { return kind >= Kind::min; }
};

struct FeatureUses {
  std::vector<Summarised> subjects;
  std::optional<Summarised> weight;
  std::vector<Summarised> sites;  ///< The functions given to near().
  std::vector<Feature> features;
  std::vector<std::string> histograms;
  std::string id_column;  ///< The one given to kept_before().
  bool has_steer = false;

  bool is_empty() const { return !has_steer && features.empty() && side_columns().empty(); }
  /// Whether a block can be cooked only once the stagers have briefed its step.
  bool needs_feature_set() const {
    return has_steer || !features.empty() || !sites.empty() || !id_column.empty();
  }

  /// A kernel writes side columns, with a row for every record that it sees: each subject's value,
  /// the weight, each histogram's slot or -1 for a kept record, and whether the record is a site of
  /// each near(). The last has only the ids of the kept records.
  wire::Schema side_columns() const {
    wire::Schema columns(first_histogram(), {"subject", wire::Type::f64});
    columns.resize(first_sites(), {"slot", wire::Type::i32});
    columns.resize(ids(), {"site", wire::Type::u8});
    if (!id_column.empty()) columns.push_back({"id", wire::Type::u64});
    return columns;
  }
  std::optional<uint32_t> weights() const {
    return weight ? std::optional<uint32_t>(subjects.size()) : std::nullopt;
  }
  size_t first_histogram() const { return subjects.size() + (weight ? 1 : 0); }
  size_t first_sites() const { return first_histogram() + histograms.size(); }
  size_t ids() const { return first_sites() + sites.size(); }
};

}  // namespace jitstager::jit
