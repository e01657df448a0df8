#include "formats/files/hdf5/meshes.hpp"

#include <fmt/format.h>

#include "formats/files/checksum.hpp"
#include "formats/files/units.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

constexpr int64_t cells_at_once = 1 << 19;

/// Calls `move` with the dataspaces in memory and in the file, and the memory, of each slab.
template <class Move>
void move_cells(const grid::Array& array, int64_t first, const wire::Table& cells,
                const Move& move) {
  char* next = cells.columns[0];
  for (const grid::Slab& slab :
       grid::slabs_between(array.shape, first, first + static_cast<int64_t>(cells.rows))) {
    h5::Shape start(slab.size());
    h5::Shape count(slab.size());
    std::ranges::transform(slab, start.begin(), &grid::Axis::offset);
    std::ranges::transform(slab, count.begin(), &grid::Axis::count);
    const h5::Id in_file = h5::dataspace({array.shape.begin(), array.shape.end()});
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    move(h5::dataspace(count), in_file, next);
    next += volume(slab) * width(array.type);
  }
}

/// Sets the attributes that all components of a record share.
void describe_grid(const h5::Node& record, const grid::Array& array, const UnitStyle& style) {
  const grid::Mesh& mesh = array.mesh;
  const size_t dimensions = array.shape.size();
  const auto labelled = [&](std::vector<double> values, double otherwise) {
    values.resize(dimensions, otherwise);
    values.erase(values.begin(),
                 values.begin() + static_cast<ptrdiff_t>(array.first_labelled_axis()));
    return values;
  };
  record.set("geometry", mesh.geometry.empty() ? "cartesian" : mesh.geometry);
  if (!mesh.geometry_parameters.empty()) record.set("geometryParameters", mesh.geometry_parameters);
  record.set("dataOrder", "C");
  if (mesh.axis_labels.empty()) {
    record.set("axisLabels", h5::string_type(1), {dimensions},
               dimensions <= 3 ? "xyz" : "ijklmnop");
  } else {
    record.set("axisLabels", mesh.axis_labels);
  }
  record.set("gridSpacing", labelled(array.spacing, 1));
  record.set("gridGlobalOffset", labelled(array.origin, 0));
  record.set("gridUnitSI", array.spacing.empty() ? 1 : style.length);
  record.set("unitDimension", mesh.dimension);
  record.set("timeOffset", mesh.time_offset);
}

}  // namespace

h5::Node create_mesh(const h5::Node& file, const StepHeader& header, const grid::Array& array) {
  if (!file.has_attribute("meshesPath")) file.set("meshesPath", "meshes/");
  const h5::Node meshes = file.open(fmt::format("data/{}", header.summary.step)).group("meshes");
  const std::string& path = array.path();
  const std::string record = path.substr(0, path.find('/'));
  const bool is_first = !meshes.has(record);
  if (!is_first && (meshes.open(record).is_dataset() || meshes.has(path)))
    throw UsageError("two streams have an array '" + array.name + "'; choose one with --stream");
  if (record != path) meshes.group(record);
  h5::Shape chunk;
  for (const grid::Axis& axis : slab_of_tile(array, grid::Tiling::of_chunks(array), 0))
    chunk.push_back(axis.count);
  const h5::Id type = h5::native_type(array.type);
  h5::Node mesh = meshes.dataset(path, type, {array.shape.begin(), array.shape.end()},
                                 h5::storage_properties(chunk, header.storage.compression));
  if (is_first) describe_grid(meshes.open(record), array, UnitStyle::named(header.info.units));
  std::vector<double> position = array.mesh.position;
  position.resize(array.shape.size() - array.first_labelled_axis());
  mesh.set("position", position);
  mesh.set("unitSI", array.mesh.unit_si);
  mesh.set("fillValue", type, {}, &array.fill);
  if (const auto error = precision_of(array, header.storage.precision))
    mesh.set("precision", *error);
  return mesh;
}

h5::Node open_mesh(const h5::Node& file, uint64_t step, const grid::Array& array) {
  return file.open(fmt::format("data/{}/meshes/{}", step, array.path()));
}

h5::Shape start_of_chunk(const grid::Array& array, int64_t chunk) {
  h5::Shape start;
  for (const grid::Axis& axis : slab_of_tile(array, grid::Tiling::of_chunks(array), chunk))
    start.push_back(axis.offset);
  return start;
}

std::vector<std::pair<uint64_t, uint64_t>> find_mesh_chunks(const h5::Node& mesh,
                                                            const grid::Array& array) {
  std::vector<std::pair<uint64_t, uint64_t>> places;
  for (int64_t chunk = 0; chunk < grid::Tiling::of_chunks(array).count(); ++chunk) {
    unsigned skipped_filters = 0;
    haddr_t offset = 0;
    hsize_t size = 0;
    h5::check(H5Dget_chunk_info_by_coord(mesh.id(), start_of_chunk(array, chunk).data(),
                                         &skipped_filters, &offset, &size),
              "inspect " + mesh.path());
    places.emplace_back(offset, size);
  }
  return places;
}

void write_mesh(const h5::Node& mesh, const grid::Array& array, uint64_t first,
                const wire::Table& cells) {
  move_cells(array, static_cast<int64_t>(first), cells,
             [&](hid_t in_memory, hid_t in_file, char* values) {
               h5::check(H5Dwrite(mesh.id(), h5::native_type(array.type), in_memory, in_file,
                                  H5P_DEFAULT, values),
                         "write " + mesh.path());
             });
}

void read_mesh(const h5::Node& file, uint64_t step, const grid::Array& array,
               const CellSink& take) {
  const h5::Node mesh = open_mesh(file, step, array);
  const wire::Table room =
      wire::Table::allocate({{array.name, array.type}}, std::min(cells_at_once, array.cells()));
  Checksum checksum;
  for (int64_t first = 0; first < array.cells(); first += cells_at_once) {
    const wire::Table cells = room.slice(0, std::min(cells_at_once, array.cells() - first));
    move_cells(array, first, cells, [&](hid_t in_memory, hid_t in_file, char* values) {
      h5::check(
          H5Dread(mesh.id(), h5::native_type(array.type), in_memory, in_file, H5P_DEFAULT, values),
          "read " + mesh.path());
    });
    checksum.append(Checksum::of(cells, 0));
    take(first, cells);
  }
  if (checksum.value != array.checksum)
    throw Error(mesh.path() + " is damaged: it does not match its checksum");
}

}  // namespace jitstager::files
