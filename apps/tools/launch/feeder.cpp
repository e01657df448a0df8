#include "apps/tools/launch/feeder.hpp"

#include <algorithm>
#include <cmath>
#include <thread>

#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"

namespace jitstager::apps {
namespace {

/// Below this a thread costs more than it saves.
constexpr uint64_t rows_per_thread = 20000;

}  // namespace

void feed_block(smarttap* tap, const wire::StepInfo& info, const wire::Table& table,
                const std::optional<Origin>& origin) {
  const auto check = [tap](int code) {
    if (code != SMARTTAP_OK) throw Error(smarttap_error(tap));
  };
  check(smarttap_begin(tap, info.timestep, info.time.value_or(NAN)));
  if (origin) check(smarttap_origin(tap, origin->began, origin->interval_began));
  if (!info.units.empty()) check(smarttap_units(tap, info.units.c_str()));
  const wire::Box& box = info.box;
  const wire::Vector3 tilt{box.cell[1][0], box.cell[2][0], box.cell[2][1]};
  if (box.shape == wire::Box::Shape::general) {
    check(smarttap_cell(tap, box.lo.data(), box.cell[0].data(), box.boundary.c_str()));
  } else if (box.shape != wire::Box::Shape::none) {
    check(smarttap_box(tap, box.lo.data(), box.hi.data(),
                       box.shape == wire::Box::Shape::triclinic ? tilt.data() : nullptr,
                       box.boundary.c_str()));
  }
  for (const wire::Attribute& attribute : info.attributes) {
    check(attribute.text
              ? smarttap_text_attribute(tap, attribute.name.c_str(), attribute.text->c_str())
              : smarttap_attribute(tap, attribute.name.c_str(), attribute.number));
  }
  for (size_t c = 0; c < table.schema.size(); ++c) {
    const wire::Column& column = table.schema[c];
    const char* name = column.name.c_str();
    check(smarttap_field(tap, name, static_cast<smarttap_type>(column.type), table.columns[c],
                         static_cast<ptrdiff_t>(width(column.type))));
    if (column.unit_si != 0)
      check(smarttap_unit(tap, name, column.unit_si, column.dimension.data()));
    if (!column.openpmd_name.empty())
      check(smarttap_openpmd_name(tap, name, column.openpmd_name.c_str()));
  }
  check(smarttap_end(tap, table.rows));
  if (const char* warning = smarttap_warning(tap)) warn(warning);
}

void Feeder::feed(const std::string& stream, const wire::StepInfo& info, const wire::Table& table) {
  std::vector<Handle>& taps = streams_[stream];
  while (taps.size() < ranks_) {
    smarttap* tap = nullptr;
    const int code = smarttap_open(&tap, stream.c_str(), static_cast<int>(taps.size()),
                                   static_cast<int>(ranks_));
    taps.emplace_back(tap, smarttap_close);
    if (code != SMARTTAP_OK) throw Error(smarttap_error(tap));
  }
  // A tap waits only for earlier steps, which every rank has ended, so one thread can serve many.
  const size_t threads =
      std::min<uint64_t>({ranks_, std::max(std::thread::hardware_concurrency(), 1U),
                          table.rows / rows_per_thread + 1});
  posix::in_parallel(threads, [&](size_t thread) {
    for (size_t rank = thread; rank < ranks_; rank += threads) {
      const uint64_t first = table.rows * rank / ranks_;
      feed_block(taps[rank].get(), info,
                 table.slice(first, table.rows * (rank + 1) / ranks_ - first));
    }
  });
}

void Feeder::close() {
  for (auto& [stream, taps] : streams_) {
    for (Handle& tap : taps) {
      if (smarttap_close(tap.release()) != SMARTTAP_OK) throw Error(smarttap_error(nullptr));
    }
  }
}

}  // namespace jitstager::apps
