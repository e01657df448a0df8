#include "apps/cli/values.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <regex>

#include "apps/cli/builtin.hpp"
#include "formats/grid/region.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::apps {
namespace {

/// Parses one built-in layer of --schedule, given as NAME or NAME=VALUE.
void parse_layer(const std::string& name, const std::optional<std::string>& value,
                 stager::LayerChoice& layer) {
  using enum stager::LayerChoice::Kind;
  std::string number = value.value_or("");
  if ((name == "drain" || name == "phase") && !value) {
    layer.kind = name == "drain" ? drain : phase;
  } else if (name == "in-order") {
    layer.kind = in_order;
    layer.number = number.starts_with('-') ? -1 : 1;
    layer.key = value ? number.substr(layer.number < 0 ? 1 : 0) : "rank";
    if (layer.key != "rank" && layer.key != "bytes" && layer.key != "age" &&
        !layer.key.starts_with("attr.")) {
      throw UsageError(
          "in-order takes rank, bytes, age or attr.NAME, with a - before it to descend");
    }
  } else if (name == "rate") {
    layer.kind = rate;
    if (number == "auto") return;
    if (!std::regex_match(number, std::regex("[1-9][0-9]{0,5}")))
      throw UsageError("rate takes auto, or a number of pulls as in rate=4");
    layer.number = std::stod(number);
  } else if (name == "bandwidth") {
    layer.kind = bandwidth;
    if (number.ends_with("/s")) number.resize(number.size() - 2);
    layer.number = static_cast<double>(parse_size(number).value_or(0));
    if (layer.number == 0)
      throw UsageError("bandwidth takes the bytes a second of each stager, as in bandwidth=500MB");
  } else {
    throw UsageError("--schedule has no layer '" + layer.text +
                     "', and a snippet's name would end in .c. " +
                     wire::suggest(name, {"drain", "phase", "in-order", "rate", "bandwidth"}));
  }
}

/// Takes one value of --region. Without an array's name before it, it is for all arrays.
void add_region(const std::string& text, std::map<std::string, wire::Operator>& by_name) {
  const size_t equals = text.find('=');
  std::string array =
      equals == std::string::npos ? wire::all_arrays : trimmed(text.substr(0, equals));
  std::string region = trimmed(text.substr(equals + 1));
  // In z=0:5e-6 the name is an axis, and in rho=0:5 or rho=z=0:5e-6 it is an array.
  static const std::regex coordinates("[^=,]*([.a-zA-Z][^=,]*:|:[^=,]*[.a-zA-Z]|:[^=]*,[^=]*=).*");
  if (equals != std::string::npos && std::regex_match(region, coordinates)) {
    array = wire::all_arrays;
    region = text;
  }
  std::string& known = by_name[array].region;
  const bool adds_axis =
      known.find('=') != std::string::npos && region.find('=') != std::string::npos;
  known = adds_axis ? fmt::format("{},{}", known, region) : region.empty() ? "all" : region;
  if (known != "all") static_cast<void>(grid::Region(known));
}

}  // namespace

std::string read_text_file(const std::string& path, size_t limit) {
  std::string bytes;
  try {
    bytes = posix::read_file(path, limit + 1);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  if (bytes.size() > limit)
    throw UsageError(fmt::format("{} is longer than the limit of {} KiB", path, limit / 1024));
  if (bytes.find('\0') != std::string::npos)
    throw UsageError(path + " is UTF-16 or not text at all; save it as UTF-8");
  std::string text;
  for (size_t i = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

std::optional<uint64_t> parse_size(std::string text) {
  // CLI11 would wrap a negative number round to a huge one.
  if (text.find('-') != std::string::npos) return std::nullopt;
  try {
    const CLI::AsSizeValue to_bytes(false);
    to_bytes(text);
  } catch (const CLI::ValidationError&) {
    return std::nullopt;
  }
  return std::stoull(text, nullptr, 0);  // A number without a unit may be hexadecimal.
}

std::map<std::string, std::string> parse_assignments(const std::vector<std::string>& assignments) {
  std::map<std::string, std::string> values;
  for (const std::string& assignment : assignments) {
    const std::vector<std::string> parts = split(assignment, '=');
    if (parts.size() != 2 || parts[0].empty())
      throw UsageError("'" + assignment + "' is not of the form NAME=VALUE");
    values[parts[0]] = parts[1];
  }
  return values;
}

std::vector<std::string> parse_fields(const std::vector<std::string>& fields) {
  std::vector<std::string> names;
  for (const std::string& field : fields) {
    const std::string name = trimmed(field);
    wire::check_column_name(name);
    if (std::ranges::count(names, name) > 0)
      throw UsageError("the column '" + name + "' is listed twice");
    names.push_back(name);
  }
  return names;
}

stager::TransformOptions given_transforms(const OperatorOptions& options) {
  stager::TransformOptions given = options.transforms;
  std::erase_if(given, [](const auto& entry) { return entry.second.empty(); });
  return given;
}

std::vector<wire::Operator> given_arrays(const OperatorOptions& options) {
  std::map<std::string, wire::Operator> by_name;
  for (const auto& [array, file] : parse_assignments(options.cells)) {
    by_name[array] =
        file == "none" ? wire::Operator{.file = file} : load_operator({.snippet = file});
  }
  for (const std::string& region : options.regions) add_region(region, by_name);
  for (const std::string& text : options.coarsen) {
    const size_t equals = text.find('=');
    wire::Operator& op =
        by_name[equals == std::string::npos ? wire::all_arrays : trimmed(text.substr(0, equals))];
    op.transforms["coarsen"] = {trimmed(text.substr(equals + 1))};
    if (op.transforms["coarsen"][0] != "none") stager::coarsening_of(op);
  }
  for (const std::string& tag : parse_fields(options.cell_tags))
    by_name[tag.substr(tag.starts_with('-') ? 1 : 0)].tags = {tag.starts_with('-') ? "none"
                                                                                   : "value"};
  for (const auto& [name, value] : parse_assignments(options.set)) {
    if (const size_t dot = name.find('.'); dot != std::string::npos)
      by_name[name.substr(0, dot)].parameters[name.substr(dot + 1)] = value;
  }
  std::vector<wire::Operator> arrays;
  for (const auto& [array, op] : by_name) {
    if (array != wire::all_arrays || !op.file.empty() || !op.tags.empty())
      refuse_misfit(grid::array_name_misfit(array));
    arrays.emplace_back(op).array = array;
  }
  return arrays;
}

std::map<std::string, std::string> given_parameters(const OperatorOptions& options) {
  std::map<std::string, std::string> values = parse_assignments(options.set);
  std::erase_if(values,
                [](const auto& entry) { return entry.first.find('.') != std::string::npos; });
  return values;
}

wire::Operator load_operator(const OperatorOptions& options) {
  wire::Operator op{.parameters = given_parameters(options),
                    .fields = parse_fields(options.fields),
                    .tags = parse_fields(options.tags),
                    .transforms = stager::changed({}, given_transforms(options)),
                    .arrays = stager::changed({}, given_arrays(options)),
                    .selection = stager::changed(decltype(options.selection)(), options.selection)};
  static_cast<void>(stager::Transforms(op.transforms));
  if (options.expression && options.snippet) throw UsageError("give either -e or -f, not both");
  if (options.expression) {
    if (trimmed(*options.expression).empty()) throw UsageError("the expression after -e is empty");
    op.source = *options.expression;
    op.file = "-e";
    op.is_expression = true;
  } else if (options.snippet && is_builtin(*options.snippet)) {
    op.file = *options.snippet;
    load_builtin(op);
  } else if (options.snippet) {
    op.source = read_text_file(*options.snippet, wire::max_snippet_size);
    op.file = *options.snippet;
    if (op.source.empty()) throw UsageError(op.file + " is empty");
  } else if (op.selection.contains("ids-from")) {
    op.source = "listed(id)";
    op.file = "-e";
    op.is_expression = true;
  } else if (!op.parameters.empty()) {
    throw UsageError("--set needs a snippet, from -e or -f");
  }
  return op;
}

std::map<std::string, wire::Operator> load_operators(const Options& options) {
  std::map<std::string, wire::Operator> operators;
  for (const auto& [stream, given] : options.stream_operators)
    operators[stream] = load_operator(given);
  if (options.op.is_given()) operators[options.stream] = load_operator(options.op);
  for (const auto& [stream, op] : operators) {
    if (!stream.empty()) wire::check_stream_name(stream);
  }
  // A species has no arrays, so what is said of arrays beside its filter is meant for the fields.
  const std::vector<wire::Operator> arrays = given_arrays(options.op);
  const bool has_fields = !options.stream.empty() || operators.contains(wire::fields_stream);
  if (!arrays.empty() && has_fields) {
    std::vector<wire::Operator>& own = operators[wire::fields_stream].arrays;
    own = stager::changed(own, arrays);
  }
  return operators;
}

std::vector<stager::LayerChoice> parse_layers(const std::vector<std::string>& words) {
  std::vector<stager::LayerChoice> layers;
  for (const std::string& word : words) {
    stager::LayerChoice& layer = layers.emplace_back(stager::LayerChoice{.text = trimmed(word)});
    if (layer.text.ends_with(".c")) {
      layer.kind = stager::LayerChoice::Kind::snippet;
      layer.snippet = load_operator({.snippet = layer.text});
      continue;
    }
    const size_t equals = layer.text.find('=');
    parse_layer(trimmed(layer.text.substr(0, equals)),
                equals == std::string::npos ? std::nullopt
                                            : std::optional(trimmed(layer.text.substr(equals + 1))),
                layer);
  }
  if (std::ranges::count(layers, stager::LayerChoice::Kind::in_order, &stager::LayerChoice::kind) >
      1)
    throw UsageError("--schedule can follow one order");
  return layers;
}

wire::Schema parse_columns(const std::vector<std::string>& columns) {
  wire::Schema schema;
  if (columns.size() > wire::max_columns)
    throw UsageError(fmt::format("there may be at most {} columns", wire::max_columns));
  for (const std::string& column : columns) {
    const std::vector<std::string> parts = split(column, ':');
    const std::optional<wire::Type> type =
        parts.size() == 1 ? wire::lammps_type(parts[0]).value_or(wire::Type::f64)
                          : wire::parse_type(parts[1]);
    if (!type || parts.size() > 2) {
      throw UsageError(
          "'" + column +
          "' has no known type; the types are i8 to i64, u8 to u64, f32, f64 and text");
    }
    schema.push_back({parts[0], *type});
  }
  parse_fields(column_names(schema));
  return schema;
}

Ranges::Ranges(const std::string& text, const char* option) {
  if (text.empty()) return;
  const auto fail = [&] {
    return UsageError(
        fmt::format("{} '{}' is not a list of ascending ranges such as 0-9,20,30-", option, text));
  };
  const auto number = [&](const std::string& digits, int64_t otherwise) {
    const std::optional<int64_t> value = digits.empty() ? otherwise : to_number<int64_t>(digits);
    if (!value) throw fail();
    return *value;
  };
  for (const std::string& part : split(text, ',')) {
    const std::vector<std::string> ends = split(part, '-');
    if (ends.size() > 2 || ends.front().empty()) throw fail();
    parts_.emplace_back(number(ends.front(), 0), number(ends.back(), INT64_MAX));
    if (parts_.back().first > parts_.back().second) throw fail();
  }
}

bool Ranges::contains(int64_t value) const {
  return parts_.empty() || std::ranges::any_of(parts_, [value](const auto& part) {
           return part.first <= value && value <= part.second;
         });
}

uint64_t Selection::first_step() const {
  return steps_.parts().empty() ? 0 : std::ranges::min(steps_.parts()).first;
}

bool Selection::ends_before(uint64_t step) const {
  return !steps_.parts().empty() && std::ranges::all_of(steps_.parts(), [step](const auto& part) {
    return static_cast<uint64_t>(part.second) < step;
  });
}

}  // namespace jitstager::apps
