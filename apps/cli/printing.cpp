#include "apps/cli/printing.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

std::string describe(const wire::Operator& op) {
  std::string text = op.source.empty()  ? "keep all"
                     : op.is_expression ? "-e '" + op.source + "'"
                                        : op.file;
  for (const auto& [name, value] : op.parameters) text += fmt::format(" {}={}", name, value);
  if (!op.fields.empty()) text += fmt::format(" --fields {}", fmt::join(op.fields, ","));
  if (!op.tags.empty()) text += fmt::format(" --tag {}", fmt::join(op.tags, ","));
  for (const auto& [option, value] : op.selection) {
    if (option != wire::listed_ids_key)
      text += option == "skip-empty" ? " --skip-empty" : fmt::format(" --{} {}", option, value);
  }
  for (const wire::Operator& cells : op.arrays) {
    if (!cells.source.empty()) text += fmt::format(" --cells {}={}", cells.array, cells.file);
    for (const auto& [name, value] : cells.parameters)
      text += fmt::format(" {}.{}={}", cells.array, name, value);
    const bool is_for_all = cells.array == wire::all_arrays;
    const std::string name = is_for_all ? "" : cells.array + "=";
    if (!cells.region.empty()) text += fmt::format(" --region {}{}", name, cells.region);
    for (const auto& [option, values] : cells.transforms)
      text += fmt::format(" --{} {}{}", option, name, values.back());
    if (!cells.tags.empty()) text += " --tag-cells " + cells.array;
  }
  for (const auto& [option, values] : op.transforms) {
    for (const std::string& value : values) text += fmt::format(" --{} {}", option, value);
  }
  return text;
}

bool is_numeric(const std::string& cell) {
  const size_t digit = cell.find_first_of("0123456789");
  return digit == 0 || (digit == 1 && cell[0] == '-');
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw_errno("cannot write to standard output");
  }
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  std::vector<bool> to_right(widths.size());
  for (const auto& row : rows) {
    for (size_t c = 0; c < row.size(); ++c) {
      widths[c] = std::max(widths[c], row[c].size());
      to_right[c] = to_right[c] || is_numeric(row[c]);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t c = 0; c < row.size(); ++c) {
      const std::string padding(widths[c] - row[c].size(), ' ');
      line += (to_right[c] ? padding + printable(row[c]) : printable(row[c]) + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string format_bytes(double bytes) {
  constexpr std::array units = {"B", "kB", "MB", "GB", "TB", "PB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.3g} {}", bytes, units[unit]);
}

std::string format_seconds(double seconds) {
  if (seconds >= 999.5) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.0009995) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.0f} us", seconds * 1e6);
}

std::string format_share(uint64_t part, uint64_t whole) {
  return whole == 0 ? "-"
                    : fmt::format("{:.3g}%",
                                  100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string describe(const wire::Version& version) {
  std::string text = describe(version.op);
  for (const wire::RankOperator& own : version.ranks) {
    text += fmt::format("; ranks {}-{}: {}", own.first, own.last, describe(own.op));
  }
  return printable(text);
}

}  // namespace jitstager::apps
