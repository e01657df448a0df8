// What the application has said about the open step, and the layout that its pointers reveal.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/wire/data/schema.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::tap {

/// Wrong calls throw UsageError.
class StepInput {
 public:
  void begin(int64_t timestep, double time);
  /// After this only the columns' pointers may change, until the next step.
  void freeze() { frozen_ = true; }
  /// After this the box and units may not change, as snippets for cells have seen them.
  void freeze_info() { info_frozen_ = true; }
  bool is_frozen() const { return frozen_; }

  void set_field(std::string_view name, wire::Type type, const void* first, int64_t stride);
  wire::Column& column(std::string_view name);
  void set_scale(std::string_view name, double scale);
  void set_attribute(wire::Attribute attribute);
  wire::StepInfo& edit_info();
  const wire::StepInfo& info() const { return info_; }

  /// Throws unless there are columns, all with values.
  void check_pointers() const;

  /// Returns the same object for as long as the layout stays the same. It also sets arrays().
  const std::shared_ptr<const wire::Layout>& layout();
  const std::vector<const char*>& arrays() const { return arrays_; }

 private:
  struct Source {
    const char* first;
    int64_t stride;
    double scale = 1;
  };

  void require_open() const;

  wire::StepInfo info_;
  bool frozen_ = false;
  bool info_frozen_ = false;
  wire::Layout draft_;
  std::vector<Source> sources_;
  std::shared_ptr<const wire::Layout> layout_;
  std::vector<const char*> arrays_;
};

}  // namespace jitstager::tap
