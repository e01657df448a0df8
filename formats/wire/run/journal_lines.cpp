#include "formats/wire/run/journal_lines.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <fstream>
#include <utility>

#include "formats/posix/error.hpp"

namespace jitstager::wire {
namespace {

std::string line_for(std::string_view json) {
  return fmt::format("{:016x} {}", XXH3_64bits(json.data(), json.size()), json);
}

}  // namespace

std::string journal_line(const std::string& kind, const Json& entry) {
  return line_for(to_text(Json::object({{kind, entry}})));
}

size_t read_journal_lines(
    const Path& path, const std::function<void(const std::string& kind, const Json& entry)>& take,
    std::string_view only_kind, uint64_t* place) {
  if (!std::filesystem::exists(path)) return 0;
  std::ifstream file(path);
  if (!file) throw_errno("cannot read " + path.string());
  const std::string start = only_kind.empty() ? "" : fmt::format("{{\"{}\":", only_kind);
  if (place != nullptr) file.seekg(static_cast<std::streamoff>(*place));
  size_t damaged = 0;
  bool last_was_damaged = false;
  for (std::string line; std::getline(file, line);) {
    if (place != nullptr && !file.eof()) *place += line.size() + 1;
    const std::string_view json = std::string_view(line).substr(line.find(' ') + 1);
    if (line.empty() || !json.starts_with(start)) continue;
    if (line != line_for(json)) {
      if (!file.eof()) ++damaged;  // The last line may still be being written.
      last_was_damaged = true;
      continue;
    }
    const Json entry = Json::parse(json);
    // A line that its writer never finished is no damage to what was stored.
    if (std::exchange(last_was_damaged, false) && entry.contains("torn")) --damaged;
    take(entry.begin().key(), entry.front());
  }
  return damaged;
}

}  // namespace jitstager::wire
