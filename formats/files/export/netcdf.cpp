// AMBER's NetCDF trajectory convention 1.0, in the 64-bit offset format that it asks for. Other
// columns are further variables of each atom, which is how OVITO takes them.
#include <dlfcn.h>
#include <fmt/format.h>
#include <netcdf.h>

#include <cmath>
#include <numbers>

#include "formats/files/export/particle_rows.hpp"
#include "formats/files/units.hpp"
#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

/// The library is loaded only here, because it brings some forty others that every command would
/// have to load, and its own build of HDF5.
void* netcdf_function(const char* name) {
  static void* const library = ::dlopen(JITSTAGER_NETCDF_SONAME, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw Error("--to netcdf needs " JITSTAGER_NETCDF_SONAME ", which cannot be loaded");
  void* function = ::dlsym(library, name);
  if (function == nullptr) throw Error(std::string("the NetCDF library lacks ") + name);
  return function;
}

#define JITSTAGER_NETCDF(name) reinterpret_cast<decltype(&(name))>(netcdf_function(#name))

void check_netcdf(int status) {
  if (status != NC_NOERR)
    throw Error(std::string("cannot write NetCDF: ") + JITSTAGER_NETCDF(nc_strerror)(status));
}

struct AmberVector {
  const char* name;
  std::array<const char*, 3> columns;
  const char* unit;
  double unit_si;
};

constexpr double amber_length = 1e-10;
constexpr double amber_time = 1e-12;
constexpr auto amber_vectors = std::to_array<AmberVector>({
    {"coordinates", {"x", "y", "z"}, "angstrom", amber_length},
    {"velocities", {"vx", "vy", "vz"}, "angstrom/picosecond", amber_length / amber_time},
    {"forces",
     {"fx", "fy", "fz"},
     "kilocalorie/mole/angstrom",
     4184 / 6.02214076e23 / amber_length},
});

class AmberWriter {
 public:
  AmberWriter(const ExportSteps& steps, const Path& path)
      : steps_(steps),
        rows_(steps, "NetCDF"),
        style_(UnitStyle::named(steps.front().header.info.units)) {
    if (rows_.ids().empty()) throw UsageError("no step has any record, and NetCDF needs one");
    check_netcdf(JITSTAGER_NETCDF(nc_create)(path.c_str(), NC_64BIT_OFFSET, &file_));
  }
  AmberWriter(const AmberWriter&) = delete;
  AmberWriter& operator=(const AmberWriter&) = delete;
  ~AmberWriter() {
    if (file_ >= 0) abort_(file_);
  }

  void write() {
    define();
    const auto put_text = JITSTAGER_NETCDF(nc_put_var_text);
    check_netcdf(put_text(file_, variables_.at("spatial"), "xyz"));
    check_netcdf(put_text(file_, variables_.at("cell_spatial"), "abc"));
    check_netcdf(put_text(file_, variables_.at("cell_angular"), "alphabeta gamma"));
    for (size_t frame = 0; frame < steps_.size(); ++frame) {
      write_box_and_clock(frame, steps_[frame].header.info);
      write_atoms(frame, rows_.padded(steps_[frame].load()));
    }
    check_netcdf(JITSTAGER_NETCDF(nc_close)(std::exchange(file_, -1)));
  }

 private:
  int dimension(const char* name, size_t size) const {
    int id = 0;
    check_netcdf(JITSTAGER_NETCDF(nc_def_dim)(file_, name, size, &id));
    return id;
  }

  void attribute(int variable, const char* name, std::string_view text) const {
    check_netcdf(
        JITSTAGER_NETCDF(nc_put_att_text)(file_, variable, name, text.size(), text.data()));
  }

  void variable(const std::string& name, nc_type type, const std::vector<int>& dimensions,
                const char* unit = nullptr) {
    check_netcdf(JITSTAGER_NETCDF(nc_def_var)(file_, name.c_str(), type,
                                              static_cast<int>(dimensions.size()),
                                              dimensions.data(), &variables_[name]));
    if (unit != nullptr) attribute(variables_[name], "units", unit);
  }

  void define() {
    attribute(NC_GLOBAL, "Conventions", "AMBER");
    attribute(NC_GLOBAL, "ConventionVersion", "1.0");
    attribute(NC_GLOBAL, "program", "JITStager");
    attribute(NC_GLOBAL, "programVersion", JITSTAGER_VERSION);
    const int frame = dimension("frame", NC_UNLIMITED);
    const int atom = dimension("atom", rows_.ids().size());
    const int spatial = dimension("spatial", 3);
    const int edges = dimension("cell_spatial", 3);
    const int angles = dimension("cell_angular", 3);
    variable("spatial", NC_CHAR, {spatial});
    variable("cell_spatial", NC_CHAR, {edges});
    variable("cell_angular", NC_CHAR, {angles, dimension("label", 5)});
    variable("time", NC_FLOAT, {frame}, "picosecond");
    variable("timestep", NC_DOUBLE, {frame});
    if (steps_.front().header.info.box.shape != wire::Box::Shape::none) {
      variable("cell_origin", NC_DOUBLE, {frame, edges}, "angstrom");
      variable("cell_lengths", NC_DOUBLE, {frame, edges}, "angstrom");
      variable("cell_angles", NC_DOUBLE, {frame, angles}, "degree");
    }
    wire::Schema columns = all_columns(steps_);
    const auto take = [&columns](std::string_view name) {
      return std::erase_if(columns, [name](const wire::Column& c) { return c.name == name; }) > 0;
    };
    for (const AmberVector& vector : amber_vectors) {
      if (std::ranges::count_if(vector.columns, take) > 0)
        variable(vector.name, NC_FLOAT, {frame, atom, spatial}, vector.unit);
    }
    if (!variables_.contains("coordinates"))
      throw UsageError("AMBER's convention needs the columns x, y and z");
    // The format has no 64-bit integers, and no text of each atom's own that readers take.
    const bool has_small_ids =
        std::in_range<int32_t>(rows_.ids().front()) && std::in_range<int32_t>(rows_.ids().back());
    for (const wire::Column& column : columns) {
      if (column.type == wire::Type::text) continue;
      std::string name = openpmd::to_record_name(column.name);
      while (variables_.contains(name)) name += '_';
      const bool is_int = column.name == "id"
                              ? has_small_ids
                              : !is_float(column.type) &&
                                    (width(column.type) < 4 || column.type == wire::Type::i32);
      variable(name, is_int ? NC_INT : NC_DOUBLE, {frame, atom});
      scalars_.push_back({column.name, name, is_int ? 0.0 : NAN});
    }
    check_netcdf(JITSTAGER_NETCDF(nc_enddef)(file_));
  }

  /// Writes one frame of a variable. `shape` is that of a frame.
  void put(const std::string& name, size_t frame, std::vector<size_t> shape,
           const double* values) const {
    shape.insert(shape.begin(), 1);
    const std::array<size_t, 3> start{frame, 0, 0};
    check_netcdf(JITSTAGER_NETCDF(nc_put_vara_double)(file_, variables_.at(name), start.data(),
                                                      shape.data(), values));
  }

  double conversion(double from_si, double to_si) const {
    return style_.is_physical() ? from_si / to_si : 1;
  }

  void write_box_and_clock(size_t frame, const wire::StepInfo& info) const {
    const double time = info.time.value_or(NAN) * conversion(style_.time, amber_time);
    const auto timestep = static_cast<double>(info.timestep);
    put("time", frame, {}, &time);
    put("timestep", frame, {}, &timestep);
    if (!variables_.contains("cell_origin")) return;
    const auto& cell = info.box.cell;
    if (cell[0][1] != 0 || cell[0][2] != 0 || cell[1][2] != 0)
      throw UsageError(
          "AMBER's cell has a along x and b in the xy plane, and this one does not; use --to h5md");
    const auto dot = [&cell](size_t a, size_t b) {
      return cell[a][0] * cell[b][0] + cell[a][1] * cell[b][1] + cell[a][2] * cell[b][2];
    };
    const double scale = conversion(style_.length, amber_length);
    wire::Vector3 origin{};
    wire::Vector3 lengths{};
    wire::Vector3 angles{};
    for (size_t a = 0; a < 3; ++a) {
      const size_t b = (a + 1) % 3;
      const size_t c = (a + 2) % 3;
      origin[a] = info.box.lo[a] * scale;
      lengths[a] = std::sqrt(dot(a, a)) * scale;
      angles[a] = dot(b, c) == 0 ? 90
                                 : std::acos(dot(b, c) / std::sqrt(dot(b, b) * dot(c, c))) * 180 /
                                       std::numbers::pi;
    }
    put("cell_origin", frame, {3}, origin.data());
    put("cell_lengths", frame, {3}, lengths.data());
    put("cell_angles", frame, {3}, angles.data());
  }

  void write_atoms(size_t frame, const wire::Table& table) const {
    std::vector<double> values;
    for (const AmberVector& vector : amber_vectors) {
      if (!variables_.contains(vector.name)) continue;
      // A step that lacks only some axes is flat.
      const bool has_any = std::ranges::any_of(vector.columns, [&](const char* name) {
        return find_column(table.schema, name).has_value();
      });
      values.assign(3 * table.rows, has_any ? 0 : NAN);
      for (size_t axis = 0; axis < 3; ++axis) {
        const std::optional<size_t> column = find_column(table.schema, vector.columns[axis]);
        if (!column) continue;
        const double factor = conversion(unit_of(table.schema[*column], style_).si, vector.unit_si);
        for (uint64_t row = 0; row < table.rows; ++row)
          values[3 * row + axis] = table.number(*column, row) * factor;
      }
      put(vector.name, frame, {table.rows, 3}, values.data());
    }
    for (const Scalar& scalar : scalars_) {
      const std::optional<size_t> column = find_column(table.schema, scalar.column);
      values.assign(table.rows, scalar.padding);
      for (uint64_t row = 0; column && row < table.rows; ++row)
        values[row] = table.number(*column, row);
      put(scalar.variable, frame, {table.rows}, values.data());
    }
  }

  struct Scalar {
    std::string column;
    std::string variable;
    double padding;
  };

  const ExportSteps& steps_;
  const ParticleRows rows_;
  const UnitStyle style_;
  decltype(&nc_abort) const abort_ = JITSTAGER_NETCDF(nc_abort);
  int file_ = -1;
  std::map<std::string, int> variables_;
  std::vector<Scalar> scalars_;
};

#undef JITSTAGER_NETCDF

}  // namespace

void export_netcdf(const ExportSteps& steps, const Path& path) {
  if (steps.empty()) throw UsageError("there are no steps to export");
  AmberWriter(steps, path).write();
}

}  // namespace jitstager::files
