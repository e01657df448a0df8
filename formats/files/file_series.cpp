#include "formats/files/file_series.hpp"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <regex>

#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

std::string without_leading_zeros(const std::string& name) {
  static const std::regex padding("(^|[^0-9])0+([0-9])");
  return std::regex_replace(name, padding, "$1$2");
}

void sort_numerically(std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(names.size());
  for (std::string& name : names) keyed.emplace_back(without_leading_zeros(name), std::move(name));
  std::ranges::sort(keyed, [](const auto& a, const auto& b) {
    return a.first == b.first ? a < b : strverscmp(a.first.c_str(), b.first.c_str()) < 0;
  });
  std::ranges::transform(keyed, names.begin(), [](auto& entry) { return std::move(entry.second); });
}

bool differ_only_in_numbers(const std::vector<std::string>& names) {
  static const std::regex number("[0-9]+");
  const std::string shape = std::regex_replace(names.front(), number, "0");
  return std::ranges::all_of(names, [&](const std::string& name) {
    return std::regex_replace(name, number, "0") == shape;
  });
}

std::vector<std::string> glob_matches(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  ::glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

std::vector<RankFiles> expand_pattern(const std::string& given) {
  static const std::regex iteration("%[0-9]*T");
  std::string shell;
  std::string expression;
  for (const char c : std::regex_replace(given, iteration, "*")) {
    const std::string literal =
        std::strchr("\\^$.|?+()[]{}", c) != nullptr ? std::string{'\\', c} : std::string{c};
    shell += c == '%' ? "*" : literal;
    expression += c == '%' ? "([0-9]+)" : c == '*' ? ".*?" : literal;
  }
  const std::regex pattern(expression);
  std::map<std::string, std::vector<std::string>> by_frame;
  for (const std::string& name : glob_matches(shell)) {
    std::smatch match;
    if (!std::regex_match(name, match, pattern)) continue;
    std::string frame = name;
    if (match.size() > 1) frame.replace(match.position(1), match.length(1), "%");
    by_frame[frame].push_back(name);
  }
  if (by_frame.empty()) throw UsageError("no file matches " + given);

  std::vector<std::string> frames;
  frames.reserve(by_frame.size());
  for (const auto& [frame, ranks] : by_frame) frames.push_back(frame);
  sort_numerically(frames);
  std::vector<RankFiles> series;
  for (const std::string& frame : frames) {
    sort_numerically(by_frame[frame]);
    series.emplace_back(by_frame[frame].begin(), by_frame[frame].end());
  }
  return series;
}

}  // namespace

std::vector<RankFiles> expand_series(const std::vector<std::string>& names) {
  std::vector<std::string> ordered = names;
  if (!names.empty() && differ_only_in_numbers(names)) sort_numerically(ordered);
  std::vector<RankFiles> series;
  for (const std::string& name : ordered) {
    if (name == "-" || ::access(name.c_str(), R_OK) == 0) {
      series.push_back({name});
    } else if (const int cause = errno; name.find_first_of("*%") == std::string::npos) {
      throw UsageError("cannot read " + name + ": " + std::strerror(cause));
    } else {
      std::ranges::move(expand_pattern(name), std::back_inserter(series));
    }
  }
  return series;
}

bool is_hdf5(const Path& path) {
  return std::filesystem::is_regular_file(path) && posix::read_file(path, 4) == "\x89HDF";
}

bool is_bp(const Path& path) { return std::filesystem::is_regular_file(path / "md.idx"); }

}  // namespace jitstager::files
