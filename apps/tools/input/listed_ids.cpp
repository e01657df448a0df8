#include "apps/tools/input/listed_ids.hpp"

#include <fmt/format.h>

#include <sstream>

#include "apps/tools/input/input.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "jit/remembering.hpp"

namespace jitstager::apps {
namespace {

/// Every tap gets the list with its operator, and the journal holds it.
constexpr size_t max_listed_ids = 1 << 22;

/// An extended XYZ file also starts with a number, so only its name tells it from a list.
bool is_list_of_ids(const std::string& path) {
  if (!std::filesystem::is_regular_file(path) || path.ends_with("xyz")) return false;
  const std::string start = posix::read_file(path, 64);
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first == std::string::npos || start.starts_with("\xff\xfe") ||
         start.starts_with("\xfe\xff") ||
         (std::string_view("#0123456789\"i").find(start[first]) != std::string::npos &&
          (start.find('\0') == std::string::npos));
}

std::vector<uint64_t> read_list(const std::string& path) {
  std::vector<uint64_t> ids;
  size_t number = 0;
  for (std::string line : split(read_text_file(path, 32 * max_listed_ids), '\n')) {
    ++number;
    line = line.substr(0, line.find('#'));
    std::ranges::replace_if(line, [](char c) { return c == ',' || c == ';' || c == '"'; }, ' ');
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      // numpy's savetxt writes integers as reals unless it is told otherwise.
      const double real = to_number<double>(word).value_or(NAN);
      if (const auto id = to_number<uint64_t>(word)) {
        ids.push_back(*id);
      } else if (real == std::floor(real) && std::abs(real) < 0x1p53) {
        ids.push_back(static_cast<int64_t>(real));
      } else if (word != "id" || !ids.empty()) {
        throw UsageError(
            fmt::format("{}, line {}: '{}' is not an id with all its digits", path, number, word));
      }
    }
  }
  return ids;
}

std::vector<uint64_t> read_last_step(const std::string& path, const std::string& stream) {
  // Only a source that can go back to a frame could skip the values of the others.
  std::map<std::string, std::vector<uint64_t>> by_stream;
  Input input({.paths = {path}}, 1);
  while (const std::optional<files::InputStep> step = input.next()) {
    const std::optional<size_t> id = find_column(step->schema, "id");
    if (!id || is_float(step->schema[*id].type)) continue;
    if (const std::optional<files::StepData> data = step->load())
      by_stream[step->stream] = jit::integers_of(data->records(step->schema), *id);
  }
  if (by_stream.empty())
    throw UsageError("--ids-from " + path + " has no step with a column id of integers");
  if (by_stream.size() == 1) return by_stream.begin()->second;
  if (!by_stream.contains(stream))
    throw UsageError("--ids-from " + path + " has several streams; choose one with --stream");
  return by_stream[stream];
}

void load_ids_of(OperatorOptions& op, const std::string& stream) {
  const auto source = op.selection.find("ids-from");
  if (source == op.selection.end() || source->second.empty()) return;
  const std::string& path = source->second;
  if (path == "none") {
    op.selection[wire::listed_ids_key] = "none";
    return;
  }
  features::SortedIds ids{is_list_of_ids(path) ? read_list(path) : read_last_step(path, stream)};
  std::ranges::sort(ids.values);
  ids.values.erase(std::unique(ids.values.begin(), ids.values.end()), ids.values.end());
  if (ids.values.size() > max_listed_ids)
    throw UsageError(fmt::format("--ids-from {} has {} ids, and the limit is {}", path,
                                 ids.values.size(), max_listed_ids));
  if (ids.values.empty()) warn("--ids-from " + path + " has no ids");
  op.selection[wire::listed_ids_key] = ids.values.empty() ? "none" : to_hex(ids.encode());
}

}  // namespace

void load_listed_ids(Options& options) {
  load_ids_of(options.op, options.stream);
  for (auto& [stream, op] : options.stream_operators) load_ids_of(op, stream);
}

}  // namespace jitstager::apps
