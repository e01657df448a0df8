// H5MD 1.1, in the shape that MDAnalysis reads: one particle group called "trajectory", a box with
// time-dependent edges, and units from its own short list as variable-length strings.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/files/export/particle_rows.hpp"
#include "formats/files/hdf5/node.hpp"
#include "formats/files/units.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

struct VectorElement {
  const char* name;
  std::array<const char*, 3> columns;
  const char* unit;
  double unit_si;
};

constexpr double angstrom = 1e-10;
constexpr double picosecond = 1e-12;
constexpr auto vector_elements = std::to_array<VectorElement>({
    {"position", {"x", "y", "z"}, "Angstrom", angstrom},
    {"velocity", {"vx", "vy", "vz"}, "Angstrom ps-1", 1e2},
    {"force", {"fx", "fy", "fz"}, "kJ mol-1 Angstrom-1", 1e3 / 6.02214076e23 / angstrom},
});

void set_text(const Node& node, const std::string& name, const char* text) {
  node.set(name, h5::string_type(H5T_VARIABLE), {}, static_cast<const void*>(&text));
}

class H5mdWriter {
 public:
  H5mdWriter(const ExportSteps& steps, const Node& file)
      : steps_(steps),
        rows_(steps, "H5MD"),
        style_(UnitStyle::named(steps.front().header.info.units)),
        group_(file.group("particles").group("trajectory")) {
    const std::array<int32_t, 2> version{1, 1};
    const Node h5md = file.group("h5md");
    h5md.set("version", H5T_NATIVE_INT32, {2}, version.data());
    h5md.group("author").set("name", "unknown");
    h5md.group("creator").set("name", "JITStager");
    h5md.group("creator").set("version", JITSTAGER_VERSION);
  }

  void write() {
    write_box_and_clock();
    wire::Schema scalars = all_columns(steps_);
    const auto take = [&scalars](std::string_view name) {
      return std::erase_if(scalars, [name](const wire::Column& c) { return c.name == name; }) > 0;
    };
    const auto id = find_column(scalars, "id");
    const hid_t id_type =
        id && scalars[*id].type == wire::Type::u64 ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64;
    if (take("id")) group_.dataset("id", id_type, {ids_.size()}).write(id_type, ids_.data());

    std::vector<std::pair<const VectorElement*, Node>> vectors;
    for (const VectorElement& element : vector_elements) {
      if (std::ranges::count_if(element.columns, take) == 0) continue;
      vectors.emplace_back(&element, add_element(element.name, wire::Type::f64, {ids_.size(), 3}));
      if (style_.is_physical()) set_text(vectors.back().second, "unit", element.unit);
    }
    std::vector<Node> scalar_values;
    for (const wire::Column& column : scalars) {
      std::string name = column.name == "type" ? "species" : openpmd::to_record_name(column.name);
      while (group_.has(name) || name == "position" || name == "velocity" || name == "force")
        name += '_';
      scalar_values.push_back(add_element(name, column.type, {ids_.size()}));
    }

    for (size_t s = 0; s < steps_.size() && !ids_.empty(); ++s) {
      const wire::Table table = steps_[s].load();
      const std::vector<size_t> places = rows_.places_of(table);
      for (const auto& [element, values] : vectors)
        write_vectors(*element, values, s, table, places);
      for (size_t c = 0; c < scalars.size(); ++c)
        write_scalars(scalars[c], scalar_values[c], s, table, places);
    }
  }

 private:
  double conversion(double from_si, double to_si) const {
    return style_.is_physical() ? from_si / to_si : 1;
  }

  void write_box_and_clock() {
    const Node box = group_.group("box");
    const int32_t dimension = 3;
    box.set("dimension", H5T_NATIVE_INT32, {}, &dimension);
    std::array<const char*, 3> boundary{};
    for (size_t a = 0; a < 3; ++a)
      boundary[a] = steps_.front().header.info.box.periodic(a) ? "periodic" : "none";
    box.set("boundary", h5::string_type(H5T_VARIABLE), {3},
            static_cast<const void*>(boundary.data()));

    std::vector<int64_t> timesteps;
    std::vector<double> times;
    std::vector<double> edges;
    for (const ExportStep& step : steps_) {
      const wire::StepInfo& info = step.header.info;
      timesteps.push_back(info.timestep);
      // MDAnalysis demands the dataset and its unit, even if no time is known.
      times.push_back(info.time.value_or(NAN) * conversion(style_.time, picosecond));
      const double scale =
          info.box.shape == wire::Box::Shape::none ? NAN : conversion(style_.length, angstrom);
      for (const wire::Vector3& edge : info.box.cell) {
        for (const double part : edge) edges.push_back(part * scale);
      }
    }
    const Node element = box.group("edges");
    element.dataset("step", H5T_NATIVE_INT64, {steps_.size()})
        .write(H5T_NATIVE_INT64, timesteps.data());
    const Node time = element.dataset("time", H5T_NATIVE_DOUBLE, {steps_.size()});
    const Node value = element.dataset("value", H5T_NATIVE_DOUBLE, {steps_.size(), 3, 3});
    time.write(H5T_NATIVE_DOUBLE, times.data());
    value.write(H5T_NATIVE_DOUBLE, edges.data());
    if (!style_.is_physical()) return;
    set_text(time, "unit", "ps");
    set_text(value, "unit", "Angstrom");
  }

  /// Returns the element's values. They are mostly padding after a sharp filter, so are compressed.
  Node add_element(const std::string& name, wire::Type type, h5::Shape shape) const {
    const Node element = group_.group(name);
    for (const std::string clock : {"step", "time"}) {
      h5::check(H5Lcreate_hard(group_.id(), ("box/edges/" + clock).c_str(), element.id(),
                               clock.c_str(), H5P_DEFAULT, H5P_DEFAULT),
                "link " + element.path());
    }
    shape.insert(shape.begin(), steps_.size());
    h5::Shape chunk = shape;
    chunk[0] = 1;
    chunk[1] = std::min<hsize_t>(chunk[1], 32768);
    const h5::Id properties = h5::dataset_properties();
    if (!ids_.empty()) {
      H5Pset_chunk(properties, static_cast<int>(chunk.size()), chunk.data());
      H5Pset_shuffle(properties);
      H5Pset_deflate(properties, 1);
    }
    return element.dataset("value", h5::native_type(type), shape, properties);
  }

  void write_vectors(const VectorElement& element, const Node& values, size_t step,
                     const wire::Table& table, const std::vector<size_t>& places) const {
    std::vector<double> frame(3 * ids_.size(), NAN);
    for (size_t axis = 0; axis < 3; ++axis) {
      const std::optional<size_t> column = find_column(table.schema, element.columns[axis]);
      const double factor =
          column ? conversion(unit_of(table.schema[*column], style_).si, element.unit_si) : 0;
      for (uint64_t row = 0; row < table.rows; ++row) {
        frame[3 * places[row] + axis] = column ? table.number(*column, row) * factor : 0;
      }
    }
    values.write_slices(H5T_NATIVE_DOUBLE, step, 1, frame.data());
  }

  void write_scalars(const wire::Column& wanted, const Node& values, size_t step,
                     const wire::Table& table, const std::vector<size_t>& places) const {
    const std::optional<size_t> column = find_column(table.schema, wanted.name);
    const wire::Type type = column && table.rows > 0 ? table.schema[*column].type : wanted.type;
    visit_type(type, [&]<class Value>(Value padding) {
      if constexpr (std::is_floating_point_v<Value>) padding = NAN;
      std::vector<Value> frame(ids_.size(), padding);
      for (uint64_t row = 0; column && row < table.rows; ++row)
        frame[places[row]] = table.at<Value>(*column, row);
      values.write_slices(h5::native_type(type), step, 1, frame.data());
    });
  }

  const ExportSteps& steps_;
  const ParticleRows rows_;
  const std::vector<int64_t>& ids_ = rows_.ids();
  UnitStyle style_;
  Node group_;
};

}  // namespace

void export_h5md(const ExportSteps& steps, const Path& path) {
  if (steps.empty()) throw UsageError("there are no steps to export");
  Node file = Node::create_file(path);
  H5mdWriter(steps, file).write();
  file.close_file();
}

}  // namespace jitstager::files
