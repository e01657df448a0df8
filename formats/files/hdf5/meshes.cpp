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

}  // namespace

h5::Node create_mesh(const h5::Node& file, const StepHeader& header, const grid::Array& array) {
  if (!file.has_attribute("meshesPath")) file.set("meshesPath", "meshes/");
  const h5::Node meshes = file.open(fmt::format("data/{}", header.summary.step)).group("meshes");
  if (meshes.has(array.name))
    throw UsageError("two streams have an array '" + array.name + "'; choose one with --stream");
  const h5::Id type = h5::native_type(array.type);
  const h5::Id properties = h5::dataset_properties();
  H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
  h5::Node mesh =
      meshes.dataset(array.name, type, {array.shape.begin(), array.shape.end()}, properties);

  const size_t dimensions = array.shape.size();
  const std::vector<double> zeros(dimensions);
  mesh.set("geometry", "cartesian");
  mesh.set("dataOrder", "C");
  mesh.set("axisLabels", h5::string_type(1), {dimensions}, dimensions <= 3 ? "xyz" : "ijklmnop");
  mesh.set("gridSpacing", array.spacing.empty() ? std::vector(dimensions, 1.0) : array.spacing);
  mesh.set("gridGlobalOffset", array.origin.empty() ? zeros : array.origin);
  mesh.set("gridUnitSI", array.spacing.empty() ? 1 : UnitStyle::named(header.info.units).length);
  mesh.set("position", zeros);
  mesh.set("unitSI", 1.0);
  mesh.set("unitDimension", Unit().dimension);
  mesh.set("timeOffset", 0.0);
  mesh.set("fillValue", type, {}, &array.fill);
  return mesh;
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
  const h5::Node mesh = file.open(fmt::format("data/{}/meshes/{}", step, array.name));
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
