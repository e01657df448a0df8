// The C interface of a subscription: checks arguments, and turns exceptions into codes and
// messages.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>

#include "apps/subscriber/smartsub.h"
#include "formats/files/stored_step.hpp"
#include "formats/wire/data/json_numbers.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/live/subscription.hpp"

using jitstager::UsageError;
namespace stager = jitstager::stager;

struct smartsub {
  stager::SubscribeOptions options;
  std::optional<stager::Subscription> subscription;  ///< Created by the first seek or step.
  stager::Delivery delivery;
  std::vector<smartsub_column> columns;
  std::vector<smartsub_array> arrays;
  std::deque<std::string> axis_labels;  ///< The arrays point into these.
  smartsub_step step{};
  std::optional<jitstager::wire::Catalogue> catalogue;  ///< Created by the first smartsub_read.
  std::string description;
  std::string error;
};

namespace {

template <class Action>
int attempt(smartsub* sub, const Action& action) {
  if (sub == nullptr) return SMARTSUB_INVALID;
  try {
    return action();
  } catch (const UsageError& error) {
    sub->error = error.what();
    return SMARTSUB_INVALID;
  } catch (const std::exception& error) {
    sub->error = error.what();
    return SMARTSUB_FAILED;
  }
}

template <class Change>
int change_options(smartsub* sub, const Change& change) {
  return attempt(sub, [&] {
    if (sub->subscription)
      throw UsageError("the subscription has begun, and can no longer be changed");
    change(sub->options);
    return SMARTSUB_OK;
  });
}

std::string given(const char* text) {
  if (text == nullptr) throw UsageError("a text is NULL");
  return text;
}

int give_source(smartsub* sub, const char* source, bool is_expression) {
  return change_options(sub, [&](stager::SubscribeOptions& options) {
    options.op.source = given(source);
    options.op.file = "filter";
    options.op.is_expression = is_expression;
  });
}

stager::Subscription& begun(smartsub& sub) {
  return sub.subscription ? *sub.subscription : sub.subscription.emplace(sub.options);
}

void describe_arrays(smartsub& sub) {
  sub.arrays.clear();
  sub.axis_labels.clear();
  if (!sub.delivery.data.arrays) return;
  const auto or_null = [](const auto& values) { return values.empty() ? nullptr : values.data(); };
  for (const auto& [name, written] : sub.delivery.data.arrays->arrays) {
    const jitstager::grid::Array& array = written.array;
    const jitstager::grid::Mesh& mesh = array.mesh;
    const std::string& labels =
        sub.axis_labels.emplace_back(fmt::to_string(fmt::join(mesh.axis_labels, ",")));
    smartsub_array& given = sub.arrays.emplace_back(smartsub_array{
        .name = name.c_str(),
        .type = static_cast<smarttap_type>(array.type),
        .dimensions = static_cast<int>(array.shape.size()),
        .values = written.cells.empty() ? nullptr : written.cells[0].first,
        .origin = or_null(array.origin),
        .spacing = or_null(array.spacing),
        .mesh = {or_null(mesh.record), or_null(mesh.geometry), or_null(mesh.geometry_parameters),
                 or_null(labels), or_null(mesh.position), mesh.unit_si, mesh.dimension.data(),
                 mesh.time_offset}});
    const jitstager::grid::Slab share = share_of(array, sub.options.rank, sub.options.ranks);
    std::ranges::copy(array.shape, given.shape);
    std::ranges::transform(share, given.offset, &jitstager::grid::Axis::offset);
    std::ranges::transform(share, given.count, &jitstager::grid::Axis::count);
  }
}

void describe_step(smartsub& sub) {
  describe_arrays(sub);
  const jitstager::wire::StepInfo& info = sub.delivery.header.info;
  const jitstager::wire::Table& table = sub.delivery.data.tables.at(0);
  sub.columns.resize(table.schema.size());
  for (size_t c = 0; c < table.schema.size(); ++c) {
    sub.columns[c] = {table.schema[c].name.c_str(),
                      static_cast<smarttap_type>(table.schema[c].type), table.columns[c]};
  }
  sub.step = {.index = static_cast<int64_t>(sub.delivery.header.summary.step),
              .timestep = info.timestep,
              .time = info.time.value_or(NAN),
              .count = table.rows,
              .column_count = sub.columns.size(),
              .columns = sub.columns.data(),
              .faults = sub.delivery.faults.count,
              .missed = sub.delivery.missed,
              .array_count = sub.arrays.size(),
              .arrays = sub.arrays.data()};
  std::memcpy(sub.step.origin, info.box.lo.data(), sizeof sub.step.origin);
  std::memcpy(sub.step.vectors, info.box.cell.data(), sizeof sub.step.vectors);
}

jitstager::Json histograms_in(const jitstager::files::StepHeader& header) {
  jitstager::Json all = jitstager::Json::object();
  for (const jitstager::files::Dataset& dataset : header.auxiliary) {
    const jitstager::Path path = dataset.path;
    if (*path.begin() != "histograms" && *path.begin() != "binned") continue;
    jitstager::Json& entry = all[path.parent_path().filename()][path.filename()];
    entry["shape"] = dataset.shape;
    entry["type"] = dataset.type;
    entry["values"] = is_float(dataset.type) ? jitstager::Json(dataset.values<double>())
                                             : jitstager::Json(dataset.values<uint64_t>());
  }
  return all;
}

}  // namespace

int smartsub_open(smartsub** sub, const char* out, const char* stream, int rank, int ranks) {
  if (sub == nullptr) return SMARTSUB_INVALID;
  *sub = new (std::nothrow) smartsub;
  return change_options(*sub, [&](stager::SubscribeOptions& options) {
    options.ranks = 0;  // So that a subscription which has failed to open cannot begin.
    if (rank < 0 || rank >= ranks) throw UsageError("the rank must be from 0 to ranks - 1");
    options = {.out = given(out),
               .stream = stream != nullptr ? stream : "",
               .rank = static_cast<uint32_t>(rank),
               .ranks = static_cast<uint32_t>(ranks)};
  });
}

int smartsub_filter(smartsub* sub, const char* expression) {
  return give_source(sub, expression, true);
}

int smartsub_snippet(smartsub* sub, const char* source) { return give_source(sub, source, false); }

int smartsub_set(smartsub* sub, const char* parameter, const char* value) {
  return change_options(sub, [&](stager::SubscribeOptions& options) {
    options.op.parameters[given(parameter)] = given(value);
  });
}

int smartsub_fields(smartsub* sub, const char* names) {
  return change_options(sub, [&](stager::SubscribeOptions& options) {
    options.op.fields = jitstager::split(given(names), ',');
  });
}

int smartsub_arrays(smartsub* sub, const char* names) {
  return change_options(sub, [&](stager::SubscribeOptions& options) {
    options.arrays = names != nullptr ? jitstager::split(names, ',') : std::vector<std::string>();
  });
}

int smartsub_piece(smartsub* sub, int64_t piece) {
  return change_options(sub, [&](stager::SubscribeOptions& options) { options.piece = piece; });
}

int smartsub_latest(smartsub* sub) {
  return change_options(sub, [](stager::SubscribeOptions& options) { options.latest = true; });
}

int smartsub_seek(smartsub* sub, int64_t index) {
  return attempt(sub, [&] {
    if (index < 0) throw UsageError("steps count from 0");
    begun(*sub).seek(index);
    return SMARTSUB_OK;
  });
}

int smartsub_next(smartsub* sub, double seconds, const smartsub_step** step) {
  return attempt(sub, [&] {
    if (step == nullptr || !(seconds >= 0))
      throw UsageError("give a time to wait, and a place for the step");
    *step = nullptr;
    sub->delivery = {};
    std::optional<stager::Delivery> delivery = begun(*sub).next(seconds);
    if (!delivery) return sub->subscription->has_ended() ? SMARTSUB_END : SMARTSUB_NOT_YET;
    sub->delivery = std::move(*delivery);
    describe_step(*sub);
    *step = &sub->step;
    return SMARTSUB_OK;
  });
}

int smartsub_read(smartsub* sub, int64_t index, const smartsub_step** step) {
  return attempt(sub, [&] {
    namespace files = jitstager::files;
    if (step == nullptr) throw UsageError("give a place for the step");
    *step = nullptr;
    sub->delivery = {};
    const std::string& stream = sub->options.stream;
    jitstager::wire::check_stream_name(stream);
    if (!sub->catalogue) sub->catalogue.emplace(jitstager::wire::RunDirectory(sub->options.out));
    const auto location = sub->catalogue->find(stream, index);
    if (!location) throw UsageError("'" + stream + "' has no stored step " + std::to_string(index));
    sub->delivery.header =
        files::read_step_header(*location, stream, index, [](const std::string& path) {
          return path.starts_with("histograms/") || path.starts_with("binned/");
        });
    sub->delivery.data = files::read_step_values(*location, sub->delivery.header);
    describe_step(*sub);
    *step = &sub->step;
    return SMARTSUB_OK;
  });
}

const char* smartsub_description(smartsub* sub) {
  const int code = attempt(sub, [sub] {
    const jitstager::files::StepHeader& header = sub->delivery.header;
    sub->description = jitstager::to_text(
        jitstager::with_infinities_as_text({{"info", header.info},
                                            {"summary", header.summary},
                                            {"schema", header.schema},
                                            {"version", header.version},
                                            {"histograms", histograms_in(header)}}));
    return SMARTSUB_OK;
  });
  return code == SMARTSUB_OK ? sub->description.c_str() : nullptr;
}

const void* smartsub_values(const smartsub_step* step, const char* name, smarttap_type type) {
  if (step == nullptr || name == nullptr) return nullptr;
  for (const smartsub_column& column : std::span(step->columns, step->column_count)) {
    if (std::string_view(column.name) == name && column.type == type) return column.values;
  }
  return nullptr;
}

const char* smartsub_error(const smartsub* sub) {
  return sub != nullptr ? sub->error.c_str() : "the subscription is NULL";
}

void smartsub_close(smartsub* sub) { delete sub; }
