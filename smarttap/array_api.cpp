// The C interface to arrays.
#include <fmt/format.h>

#include <cstring>

#include "formats/posix/process.hpp"
#include "formats/wire/data/text.hpp"
#include "smarttap/handle.hpp"

using namespace jitstager;
using namespace jitstager::tap;

namespace {

constexpr double longest_wait = 1e7;

size_t dimensions_of(int dimensions) {
  if (dimensions < 1 || dimensions > static_cast<int>(grid::max_dimensions))
    throw UsageError(fmt::format("there must be 1 to {} dimensions", grid::max_dimensions));
  return dimensions;
}

grid::Order order_of(const smarttap_slab* slab) {
  return given(slab, "the slab")->order == SMARTTAP_FORTRAN_ORDER ? grid::Order::fortran
                                                                  : grid::Order::c;
}

/// Describes the caller's memory as cells of the global array, leaving out its ghost cells.
grid::Cells cells_of(const char* name, const smarttap_slab* slab, wire::Type type,
                     const void* memory) {
  const size_t dimensions = dimensions_of(given(slab, "the slab")->dimensions);
  grid::Array local{"memory", type};
  grid::Slab inside(dimensions);
  grid::Slab global(dimensions);
  for (size_t d = 0; d < dimensions; ++d) {
    const int64_t count = given(slab->count, "the slab's count")[d];
    global[d] = {slab->offset != nullptr ? slab->offset[d] : 0, count,
                 slab->stride != nullptr && count > 1 ? slab->stride[d] : 1};
    inside[d] = {slab->memory_offset != nullptr ? slab->memory_offset[d] : 0, count};
    local.shape.push_back(slab->memory_shape != nullptr ? slab->memory_shape[d] : count);
  }
  if (std::ranges::count(global, 0, &grid::Axis::count) > 0)
    return {grid::Slab(dimensions, {0, 0})};
  try {
    check_array(local);
    check_slab(local, inside);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format(
        "the count, memory_shape and memory_offset for '{}' do not agree: {}", name, error.what()));
  }
  char* first = const_cast<char*>(static_cast<const char*>(given(memory, "the slab's memory")));
  grid::Cells cells =
      grid::Cells::packed(local.whole(), first, width(type), order_of(slab)).narrowed(inside);
  cells.slab = std::move(global);
  return cells;
}

ArrayReader& reader_of(smarttap& handle) {
  if (!handle.reader) throw Error("there is no run to read from, as $JITSTAGER_OUT is not set");
  return *handle.reader;
}

/// Turns a caller's step, which counts back from the end if it is negative, into the stream's step
/// index. Returns nullopt for the tap's open step.
std::optional<uint64_t> index_of(smarttap& handle, int64_t step) {
  const ArrayReader& reader = reader_of(handle);
  if (step == SMARTTAP_OPEN_STEP && !handle.tap) throw UsageError("a reader has no open step");
  if (step == SMARTTAP_OPEN_STEP) return std::nullopt;
  if (!handle.tap) return step >= 0 ? step : reader.stored_step(-step, UINT64_MAX);
  const uint64_t ended = handle.tap->steps_ended();
  // A tap that has not ended a step yet need not wait for the stagers to say where its steps start.
  const uint64_t first = ended > 0 ? handle.tap->first_step() : UINT64_MAX;
  if (step < 0)
    return std::cmp_less_equal(-step, ended) ? first + ended + step
                                             : reader.stored_step(-step - ended, first);
  if (ended > 0 && std::cmp_greater_equal(step, first + ended))
    throw UsageError(fmt::format(
        "this rank has not ended step {}; for the open one, give SMARTTAP_OPEN_STEP", step));
  return step;
}

/// Runs `wait`. A tap also tells its stager that the simulation is blocked, so that the pull
/// schedule holds no block back meanwhile.
void wait_in(smarttap& handle, const std::function<void()>& wait) {
  if (handle.tap) {
    handle.tap->progress_thread().wait_during(wait);
  } else {
    wait();
  }
}

/// Checks a read and returns a function that completes it, on any thread. A read of the open step
/// is done at once, and its function does nothing.
std::function<void()> begin_read(smarttap& handle, int64_t step, const char* name,
                                 smarttap_type type, const smarttap_slab* slab, void* into) {
  const grid::Cells cells = cells_of(given(name, "the array's name"), slab, type_of(type), into);
  const std::optional<uint64_t> index = index_of(handle, step);
  if (!index) handle.tap->read_open(name, type_of(type), cells);
  return [&reader = *handle.reader, index, name = std::string(name), type, cells] {
    if (index) reader.read(*index, name, type_of(type), &cells);
  };
}

}  // namespace

int smarttap_array(smarttap* tap, const char* name, smarttap_type type, int dimensions,
                   const int64_t* shape) {
  return with_tap(tap, [&](Tap& open) {
    open.declare({given(name, "the array's name"),
                  type_of(type),
                  {given(shape, "the shape"), shape + dimensions_of(dimensions)},
                  grid::usual_fill(type_of(type))});
  });
}

int smarttap_fill(smarttap* tap, const char* name, const void* value) {
  return with_tap(tap, [&](Tap& open) {
    grid::Array& array = open.edit_array(given(name, "the array's name"));
    std::memcpy(&array.fill, given(value, "the value"), width(array.type));
  });
}

int smarttap_grid(smarttap* tap, const char* name, const double* origin, const double* spacing) {
  return with_tap(tap, [&](Tap& open) {
    grid::Array& array = open.edit_array(given(name, "the array's name"));
    for (size_t d = 0; d < array.shape.size(); ++d) {
      if (!std::isfinite(given(origin, "the origin")[d] + given(spacing, "the spacing")[d]))
        throw UsageError("the origin and spacing must be finite");
    }
    array.origin.assign(origin, origin + array.shape.size());
    array.spacing.assign(spacing, spacing + array.shape.size());
  });
}

int smarttap_describe_mesh(smarttap* tap, const char* name, const smarttap_mesh* mesh) {
  return with_tap(tap, [&](Tap& open) {
    grid::Array& array = open.edit_array(given(name, "the array's name"));
    const auto text = [](const char* characters) {
      return characters != nullptr ? characters : "";
    };
    grid::Array described = array;
    described.mesh = {.record = text(given(mesh, "the mesh")->record),
                      .geometry = text(mesh->geometry),
                      .geometry_parameters = text(mesh->geometry_parameters),
                      .unit_si = mesh->unit_si == 0 ? 1 : mesh->unit_si,
                      .time_offset = mesh->time_offset};
    if (mesh->axis_labels != nullptr) described.mesh.axis_labels = split(mesh->axis_labels, ',');
    if (mesh->dimension != nullptr)
      std::copy_n(mesh->dimension, 7, described.mesh.dimension.begin());
    check_array(described);
    if (mesh->position != nullptr) {
      described.mesh.position.assign(
          mesh->position, mesh->position + (array.shape.size() - described.first_labelled_axis()));
    }
    check_array(described);
    array = std::move(described);
  });
}

int smarttap_write(smarttap* tap, const char* name, const smarttap_slab* slab, const void* values) {
  return with_tap(tap, [&](Tap& open) {
    const grid::Array& array = open.array(given(name, "the array's name"));
    open.write(array, cells_of(name, slab, array.type, values), order_of(slab));
  });
}

int smarttap_scalar(smarttap* tap, const char* name, smarttap_type type, const void* value) {
  const int64_t one = 1;
  const smarttap_slab slab{.dimensions = 1, .count = &one};
  const int code = smarttap_array(tap, name, type, 1, &one);
  return code != SMARTTAP_OK ? code : smarttap_write(tap, name, &slab, value);
}

int smarttap_open_reader(smarttap** tap, const char* out, const char* stream) {
  if (tap == nullptr) return attempt(nullptr, [] {});
  *tap = new (std::nothrow) smarttap;
  return attempt(*tap, [&] {
    wire::check_stream_name(given(stream, "the stream's name"));
    posix::reserve_standard_descriptors();
    (*tap)->reader = std::make_unique<ArrayReader>(
        wire::RunDirectory(given(out, "the run's directory")), stream);
  });
}

int smarttap_shape(smarttap* tap, int64_t step, const char* name, smarttap_type* type,
                   int* dimensions, int64_t* shape) {
  return attempt(tap, [&] {
    const std::optional<uint64_t> index = index_of(*tap, step);
    given(name, "the array's name");
    grid::Array array;
    wait_in(*tap, [&] {
      array = index ? tap->reader->read(*index, name, {}, nullptr) : tap->tap->array(name);
    });
    *given(type, "the place for the type") = static_cast<smarttap_type>(array.type);
    *given(dimensions, "the place for the dimensions") = static_cast<int>(array.shape.size());
    std::ranges::copy(array.shape, given(shape, "the place for the shape"));
  });
}

int smarttap_read(smarttap* tap, int64_t step, const char* name, smarttap_type type,
                  const smarttap_slab* slab, void* into) {
  return attempt(tap, [&] { wait_in(*tap, begin_read(*tap, step, name, type, slab, into)); });
}

int smarttap_start_read(smarttap* tap, int64_t step, const char* name, smarttap_type type,
                        const smarttap_slab* slab, void* into, int64_t* request) {
  return attempt(tap, [&] {
    given(request, "the place for the request");
    const auto task = std::make_shared<std::packaged_task<void()>>(
        begin_read(*tap, step, name, type, slab, into));
    smarttap::Read read{task->get_future(), posix::start_quiet_thread([task] { (*task)(); })};
    tap->reads[*request = ++tap->last_read] = std::move(read);
  });
}

int smarttap_wait(smarttap* tap, int64_t request, double seconds) {
  bool is_done = true;
  const int code = attempt(tap, [&] {
    if (!tap->reads.contains(request))
      throw UsageError("there is no such request, or it has been waited for");
    const std::future<void>& done = tap->reads[request].done;
    if (seconds > 0)
      wait_in(*tap, [&] {
        done.wait_for(std::chrono::duration<double>(std::min(seconds, longest_wait)));
      });
    is_done = done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (!is_done) return;
    smarttap::Read read = std::move(tap->reads.extract(request).mapped());
    read.thread.join();
    read.done.get();
  });
  return is_done ? code : SMARTTAP_NOT_YET;
}
