// From the text of options to the values that the rest of the project works with.
// Everything here throws UsageError.
#pragma once

#include <string>
#include <vector>

#include "apps/cli/options.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/control/schedule.hpp"
#include "stager/control/transforms.hpp"

namespace jitstager::apps {

/// A UTF-8 file without its byte-order mark, and with every kind of line end made a line feed.
std::string read_text_file(const std::string& path, size_t limit);

/// Parses a size such as "4096", "500MB" or "2GiB". Returns nullopt for any other text.
std::optional<uint64_t> parse_size(std::string text);

/// Parses NAME=VALUE pairs. If a name is repeated, its last value wins.
std::map<std::string, std::string> parse_assignments(const std::vector<std::string>& assignments);

std::vector<std::string> parse_fields(const std::vector<std::string>& fields);
/// The transform options that were given, including those set to "none".
stager::TransformOptions given_transforms(const OperatorOptions& options);

/// What --cells, --region, --tag-cells and each --set ARRAY.NAME=VALUE change.
std::vector<wire::Operator> given_arrays(const OperatorOptions& options);
/// The values of --set that are not for arrays.
std::map<std::string, std::string> given_parameters(const OperatorOptions& options);

wire::Operator load_operator(const OperatorOptions& options);

/// Returns each stream's operator. The key "" holds the one for streams that have none of their
/// own.
std::map<std::string, wire::Operator> load_operators(const Options& options);

/// The layers that --schedule names.
std::vector<stager::LayerChoice> parse_layers(const std::vector<std::string>& words);

/// Parses columns such as "id:i64" or "x". One without a type gets LAMMPS's type for its name, or
/// else f64.
wire::Schema parse_columns(const std::vector<std::string>& columns);

/// Whole numbers such as "0-9,20,30-". The empty text stands for all.
class Ranges {
 public:
  Ranges(const std::string& text, const char* option);

  bool contains(int64_t value) const;
  const std::vector<std::pair<int64_t, int64_t>>& parts() const { return parts_; }

 private:
  std::vector<std::pair<int64_t, int64_t>> parts_;
};

/// What --steps and --timesteps choose.
class Selection {
 public:
  explicit Selection(const InputOptions& options)
      : steps_(options.steps, "--steps"), timesteps_(options.timesteps, "--timesteps") {}

  bool has_step(uint64_t step) const { return steps_.contains(static_cast<int64_t>(step)); }
  bool has(uint64_t step, int64_t timestep) const {
    return has_step(step) && timesteps_.contains(timestep);
  }
  /// The first step that is chosen.
  uint64_t first_step() const;
  /// Whether no step from this one on is chosen.
  bool ends_before(uint64_t step) const;

 private:
  Ranges steps_;
  Ranges timesteps_;
};

}  // namespace jitstager::apps
