#include "smarttap/step_input.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/posix/error.hpp"

namespace jitstager::tap {
namespace {

constexpr size_t max_text_attribute = 16384;  // HDF5 refuses attributes near 64 KiB.

}  // namespace

void StepInput::begin(int64_t timestep, double time) {
  info_.timestep = timestep;
  info_.time = std::isfinite(time) ? std::optional(time) : std::nullopt;
  info_.units.clear();
  info_.box = {};
  info_.attributes.clear();
  frozen_ = info_frozen_ = false;
  draft_.columns.clear();
  draft_.attributes.clear();
  sources_.clear();
}

void StepInput::require_open() const {
  if (frozen_)
    throw UsageError("after the first smarttap_chunk, only columns' pointers may change");
}

void StepInput::set_field(std::string_view name, wire::Type type, const void* first,
                          int64_t stride) {
  const Source source{static_cast<const char*>(first), stride};
  if (const auto known = find_column(draft_.columns, name)) {
    if (!frozen_) throw UsageError(fmt::format("the column '{}' is given twice", name));
    if (draft_.columns[*known].type != type) require_open();
    sources_[*known] = {source.first, stride, sources_[*known].scale};
    return;
  }
  require_open();
  wire::check_column_name(name);
  if (sources_.size() == wire::max_columns) {
    throw UsageError(fmt::format("a step may have at most {} columns", wire::max_columns));
  }
  if (type != wire::Type::text && stride != 0 &&
      std::abs(stride) < static_cast<int64_t>(width(type))) {
    throw UsageError(fmt::format("the stride of '{}' is {}, less than one value; it counts bytes",
                                 name, stride));
  }
  draft_.columns.push_back({std::string(name), type});
  sources_.push_back(source);
}

wire::Column& StepInput::column(std::string_view name) {
  require_open();
  const auto index = find_column(draft_.columns, name);
  if (!index) throw UsageError(fmt::format("this step has no column '{}' yet", name));
  return draft_.columns[*index];
}

void StepInput::set_scale(std::string_view name, double scale) {
  const wire::Column& scaled = column(name);
  if (scaled.type != wire::Type::f64 || !std::isfinite(scale))
    throw UsageError(fmt::format("to be scaled, '{}' must be f64, and its factor finite", name));
  sources_[&scaled - draft_.columns.data()].scale = scale;
}

void StepInput::set_attribute(wire::Attribute attribute) {
  require_open();
  wire::check_column_name(attribute.name);
  if (attribute.text && attribute.text->size() > max_text_attribute) {
    throw UsageError(fmt::format("a text attribute may have at most {} bytes", max_text_attribute));
  }
  if (info_.find_attribute(attribute.name) != nullptr) {
    throw UsageError(fmt::format("the attribute '{}' is given twice", attribute.name));
  }
  if (!attribute.text) draft_.attributes.push_back(attribute.name);
  info_.attributes.push_back(std::move(attribute));
}

wire::StepInfo& StepInput::edit_info() {
  require_open();
  if (info_frozen_) throw UsageError("give the box and units before the first smarttap_write");
  return info_;
}

void StepInput::check_pointers() const {
  if (sources_.empty()) throw UsageError("there are records, but smarttap_field gave no column");
  for (size_t c = 0; c < sources_.size(); ++c) {
    if (sources_[c].first == nullptr) {
      throw UsageError(fmt::format("the column '{}' is NULL", draft_.columns[c].name));
    }
  }
}

const std::shared_ptr<const wire::Layout>& StepInput::layout() {
  arrays_.clear();
  draft_.access.clear();
  for (size_t c = 0; c < sources_.size(); ++c) {
    const auto [first, stride, scale] = sources_[c];
    wire::Access access{static_cast<uint32_t>(arrays_.size()), 0, stride};
    // Columns with one stride that start within a stride of each other are members of one struct.
    const bool has_gaps = std::abs(stride) > static_cast<int64_t>(width(draft_.columns[c].type));
    for (size_t earlier = 0; has_gaps && earlier < c; ++earlier) {
      const wire::Access& other = draft_.access[earlier];
      const intptr_t distance =
          reinterpret_cast<intptr_t>(first) - reinterpret_cast<intptr_t>(arrays_[other.array]);
      if (other.stride == stride && std::abs(distance) < std::abs(stride)) {
        access = {other.array, distance, stride};
        break;
      }
    }
    if (access.array == arrays_.size()) arrays_.push_back(first);
    access.scale = scale;
    draft_.access.push_back(access);
  }
  if (!layout_ || *layout_ != draft_) layout_ = std::make_shared<const wire::Layout>(draft_);
  return layout_;
}

}  // namespace jitstager::tap
