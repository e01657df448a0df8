#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "formats/files/dump/dump_header.hpp"
#include "formats/files/export/exporters.hpp"
#include "formats/files/export/text_output.hpp"
#include "formats/files/step_source.hpp"

namespace jitstager::files {
namespace {

/// A dump has no quoting, so what would end a word or a line, or start a comment, is replaced.
std::string to_word(std::string_view text) {
  std::string word(text.empty() ? "_" : text);
  std::ranges::replace_if(word, [](unsigned char c) { return c <= ' ' || c == ','; }, '_');
  if (word[0] == '#' || word.starts_with("ITEM:")) word[0] = '_';
  return word;
}

/// Returns the bound from which a reader gets exactly `edge` by subtracting `margin`. The plain sum
/// can be off by one unit in the last place, so its neighbours are tried too. If the sum is too
/// coarse for any of them to work, it is returned as it is.
double bound_for(double edge, double margin) {
  const double sum = edge + margin;
  for (const double bound : {sum, std::nextafter(sum, -HUGE_VAL), std::nextafter(sum, INFINITY)}) {
    if (bound - margin == edge) return bound;
  }
  return sum;
}

/// Readers need a box, so a stream without one gets the extent of its records.
wire::Box box_around(const wire::Table& table) {
  wire::Vector3 lo{};
  wire::Vector3 hi{};
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto column = find_column(table.schema, std::string(1, "xyz"[axis]));
    double least = INFINITY;
    double most = -HUGE_VAL;
    for (uint64_t row = 0; column && row < table.rows; ++row) {
      least = std::fmin(least, table.number(*column, row));
      most = std::fmax(most, table.number(*column, row));
    }
    if (!std::isfinite(most - least)) continue;
    lo[axis] = least;
    hi[axis] = most;
  }
  return wire::Box::bounded(lo, hi, std::nullopt, "ff ff ff");
}

std::string box_lines(const wire::Box& box) {
  using enum wire::Box::Shape;
  const char* form = box.shape == general     ? "abc origin "
                     : box.shape == triclinic ? "xy xz yz "
                                              : "";
  std::string lines = fmt::format("ITEM: BOX BOUNDS {}{}\n", form, box.boundary);
  const wire::Vector3 tilt{box.cell[1][0], box.cell[2][0], box.cell[2][1]};
  const auto [below, above] = bounding_margins(tilt);
  for (size_t axis = 0; axis < 3; ++axis) {
    if (box.shape == general) {
      lines += fmt::format("{} {}\n", fmt::join(box.cell[axis], " "), box.lo[axis]);
    } else if (box.shape == triclinic) {
      lines += fmt::format("{} {} {}\n", bound_for(box.lo[axis], below[axis]),
                           bound_for(box.hi[axis], above[axis]), tilt[axis]);
    } else {
      lines += fmt::format("{} {}\n", box.lo[axis], box.hi[axis]);
    }
  }
  return lines;
}

}  // namespace

void write_dump_frame(const wire::StepInfo& info, const wire::Table& table, std::string& units,
                      const posix::File& output) {
  TextOutput text(output, to_word);
  const wire::Attribute* item = info.find_attribute(item_attribute);
  const std::string label = item != nullptr && item->text ? to_word(*item->text) : "ATOMS";
  if (!info.units.empty() && std::exchange(units, info.units) != info.units) {
    text.put(fmt::format("ITEM: UNITS\n{}\n", to_word(units)));
  }
  if (info.time) text.put(fmt::format("ITEM: TIME\n{}\n", *info.time));
  text.put(fmt::format("ITEM: TIMESTEP\n{}\nITEM: NUMBER OF {}\n{}\n", info.timestep, label,
                       table.rows));
  text.put(box_lines(info.box.shape == wire::Box::Shape::none ? box_around(table) : info.box));
  text.put("ITEM: " + label);
  for (const wire::Column& column : table.schema) text.put(" " + to_word(column.name));
  text.end_line();
  for (uint64_t row = 0; row < table.rows; ++row) {
    for (size_t c = 0; c < table.schema.size(); ++c) {
      if (c > 0) text.put(" ");
      text.put_value(table, c, row);
    }
    text.end_line();
  }
  text.flush();
}

void export_dump(const ExportSteps& steps, const posix::File& output) {
  std::string units;
  for (const ExportStep& step : steps)
    write_dump_frame(step.header.info, step.load(), units, output);
}

}  // namespace jitstager::files
