#include "formats/files/hdf5/step_writer.hpp"

#include <fcntl.h>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>
#include <numeric>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "formats/files/hdf5/meshes.hpp"
#include "formats/files/hdf5/provenance.hpp"
#include "formats/files/units.hpp"
#include "formats/grid/array_file.hpp"
#include "formats/openpmd/record_names.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

void write_series_attributes(const Node& file, const std::string& encoding,
                             const std::string& format) {
  const uint32_t no_extension = 0;
  const char* user = std::getenv("USER");
  file.set("openPMD", "1.1.0");
  file.set("openPMDextension", H5T_NATIVE_UINT32, {}, &no_extension);
  file.set("basePath", "/data/%T/");
  file.set("particlesPath", "particles/");
  file.set("iterationEncoding", encoding);
  file.set("iterationFormat", format);
  file.set("author", user != nullptr && *user != '\0' ? openpmd::to_record_name(user) : "unknown");
  file.set("software", "JITStager");
  file.set("softwareVersion", JITSTAGER_VERSION);
  file.set("date", fmt::format("{:%Y-%m-%d %H:%M:%S} +0000", fmt::gmtime(std::time(nullptr))));
}

/// Marks a file that holds whole steps, with their provenance.
void write_format_version(const Node& file) {
  file.set(format_version_attribute, H5T_NATIVE_UINT32, {}, &step_format_version);
}

void describe_record(const Node& record, const Unit& unit) {
  if (record.has_attribute("unitDimension")) return;
  record.set("unitDimension", unit.dimension);
  record.set("timeOffset", 0.0);
}

void add_zero_component(const Node& record, const std::string& name, uint64_t rows,
                        double unit_si) {
  const Node component = record.group(name);
  component.set("value", 0.0);
  component.set("shape", H5T_NATIVE_UINT64, {1}, &rows);
  component.set("unitSI", unit_si);
}

/// A patch for each piece of a step that is partitioned in space, and otherwise one that covers the
/// box. Readers warn of a species that has none.
void write_patches(const Node& species, const StepHeader& header, const Unit& length) {
  std::vector<uint64_t> firsts{0, header.summary.records_out};
  const wire::Box& box = header.info.box;
  std::vector<double> lo(box.lo.begin(), box.lo.end());
  if (box.shape == wire::Box::Shape::none) lo.assign(3, NAN);
  std::vector<double> hi = lo;
  for (const wire::Vector3& edge : box.cell) {
    for (size_t axis = 0; axis < 3; ++axis) {
      std::vector<double>& bound = edge[axis] < 0 ? lo : hi;
      bound[axis] += edge[axis];
    }
  }
  if (const Dataset* corners = header.find("pieces/lo")) {
    firsts = header.find("pieces/row_offsets")->values<uint64_t>();
    lo = corners->values<double>();
    hi = header.find("pieces/hi")->values<double>();
  }
  const size_t count = firsts.size() - 1;
  const Node patches = species.group("particlePatches");
  const auto add = [count](const Node& parent, const std::string& name, hid_t type,
                           const void* values, double unit_si) {
    Node dataset = parent.dataset(name, type, {count}, h5::dataset_properties());
    dataset.write(type, values);
    dataset.set("unitSI", unit_si);
    return dataset;
  };
  std::vector<uint64_t> sizes(firsts.size());
  std::adjacent_difference(firsts.begin(), firsts.end(), sizes.begin());
  describe_record(add(patches, "numParticles", H5T_NATIVE_UINT64, sizes.data() + 1, 1), {});
  describe_record(add(patches, "numParticlesOffset", H5T_NATIVE_UINT64, firsts.data(), 1), {});
  const Node offsets = patches.group("offset");
  const Node extents = patches.group("extent");
  describe_record(offsets, length);
  describe_record(extents, length);
  for (const std::string& name : species.open("position").children()) {
    const size_t axis = name == "y" ? 1 : name == "z" ? 2 : 0;
    std::vector<double> offset(count);
    std::vector<double> extent(count);
    for (size_t p = 0; p < count; ++p) {
      offset[p] = lo[3 * p + axis];
      extent[p] = hi[3 * p + axis] - offset[p];
    }
    add(offsets, name, H5T_NATIVE_DOUBLE, offset.data(), length.si);
    add(extents, name, H5T_NATIVE_DOUBLE, extent.data(), length.si);
  }
}

/// openPMD demands `position` and `positionOffset`, with the same components.
void complete_positions(const Node& species, const StepHeader& header, const UnitStyle& style) {
  const uint64_t rows = header.summary.records_out;
  Unit length{style.length, {1}};
  const Node position = species.group("position");
  const Node offset = species.group("positionOffset");
  if (position.children().empty()) {
    position.set("absent", "the stream has no coordinates");
    for (const char* axis : {"x", "y", "z"}) add_zero_component(position, axis, rows, length.si);
  }
  for (const std::string& axis : position.children()) {
    length.si = position.open(axis).number_or("unitSI", 1);
    if (!offset.has(axis)) add_zero_component(offset, axis, rows, length.si);
  }
  describe_record(position, length);
  describe_record(offset, length);
  write_patches(species, header, length);
}

h5::Id column_properties(uint64_t rows, Compression compression) {
  return h5::storage_properties({rows_per_chunk(rows)}, rows > 0 ? compression : Compression::none);
}

/// The properties of a virtual dataset that joins this record's rows from all the part files.
h5::Id virtual_properties(const StepSummary& summary, const std::string& record) {
  h5::Id properties = h5::dataset_properties();
  hsize_t first = 0;
  for (const Part& part : summary.parts) {
    const hsize_t rows = part.rows;
    const h5::Id whole = h5::dataspace({summary.records_out});
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, &first, nullptr, &rows, nullptr);
    std::string file;  // HDF5 takes the name as a format.
    for (const char c : part_name(summary, part.stager).string()) file.append(c == '%' ? 2 : 1, c);
    const std::string source =
        fmt::format("/{}/{}", species_path(summary.stream, summary.step), record);
    h5::check(
        H5Pset_virtual(properties, whole, file.c_str(), source.c_str(), h5::dataspace({rows})),
        "refer to " + file);
    first += rows;
  }
  return properties;
}

Node iteration_for(const Node& file, uint64_t number, const wire::StepInfo& info) {
  Node iteration = file.group("data").group(std::to_string(number));
  if (iteration.has_attribute("time")) return iteration;
  // openPMD demands these, and has no way to give a time without its unit.
  const wire::Attribute* dt = info.find_attribute("dt");
  iteration.set("time", info.time.value_or(NAN));
  iteration.set("dt", dt != nullptr && !dt->text ? dt->number : NAN);
  iteration.set("timeUnitSI", UnitStyle::named(info.units).time);
  iteration.set("timestep", H5T_NATIVE_INT64, {}, &info.timestep);
  return iteration;
}

/// Creates the step's groups and attributes. Returns the columns' datasets, still unwritten.
std::vector<Node> lay_out(const Node& file, const StepHeader& header) {
  const UnitStyle style = UnitStyle::named(header.info.units);
  const Node iteration = iteration_for(file, header.summary.step, header.info);
  const Node species = iteration.group("particles").group(header.summary.stream);

  const uint64_t rows = header.summary.records_out;
  const std::vector<openpmd::RecordName> names = openpmd::name_records(header.schema);
  std::vector<Node> datasets;
  for (size_t c = 0; c < names.size(); ++c) {
    const wire::Column& column = header.schema[c];
    const Unit unit = unit_of(column, style);
    if (!names[c].component.empty()) describe_record(species.group(names[c].record), unit);
    Node dataset = species.dataset(names[c].path(), h5::native_type(column.type), {rows},
                                   header.summary.parts.empty()
                                       ? column_properties(rows, header.storage.compression)
                                       : virtual_properties(header.summary, names[c].path()));
    if (names[c].component.empty()) describe_record(dataset, unit);
    dataset.set("unitSI", unit.si);
    dataset.set("column", column.name);
    if (const auto error = header.storage.precision.find(column.name);
        error != header.storage.precision.end() && is_float(column.type)) {
      dataset.set("precision", error->second);
    }
    datasets.push_back(std::move(dataset));
  }
  complete_positions(species, header, style);
  return datasets;
}

Node species_of(const Node& file, const StepHeader& header) {
  return file.open(species_path(header.summary.stream, header.summary.step));
}

/// Adds the checksums and the provenance, which are known only once all values have been seen.
void describe(const Node& file, const StepHeader& header) {
  const Node species = species_of(file, header);
  const std::vector<openpmd::RecordName> names = openpmd::name_records(header.schema);
  for (size_t c = 0; c < names.size(); ++c)
    species.open(names[c].path()).set("checksum", H5T_NATIVE_UINT64, {}, &header.checksums.at(c));
  write_provenance(file, species, header);
}

}  // namespace

JITSTAGER_DEFINE_JSON(Offsets, columns, arrays)

Offsets create_step_file(const Path& path, const StepHeader& header, bool is_final) {
  Node file = Node::create_file(path, !header.summary.arrays.empty());
  write_series_attributes(file, "fileBased", header.summary.stream + "_%06T.h5");
  write_format_version(file);
  Offsets offsets;
  for (const Node& dataset : lay_out(file, header)) {
    if (header.summary.records_out > 0 && header.summary.parts.empty() &&
        header.storage.compression == Compression::none)
      offsets.columns.push_back(H5Dget_offset(dataset.id()));
  }
  for (const grid::Array& array : header.summary.arrays) {
    const Node mesh = create_mesh(file, header, array);
    if (header.storage.compression == Compression::none)
      offsets.arrays.push_back(H5Dget_offset(mesh.id()));
  }
  if (is_final) describe(file, header);
  file.close_file();
  return offsets;
}

void fill_step_file(const posix::File& file, const Offsets& offsets, uint64_t first_row,
                    const std::vector<wire::Table>& tables, std::vector<Fragment>* ends) {
  for (size_t c = 0; c < offsets.columns.size() && !tables.empty(); ++c) {
    std::vector<std::string_view> values;
    values.reserve(tables.size());
    for (const wire::Table& table : tables) values.push_back(table.bytes(c));
    write_range(file, offsets.columns[c] + first_row * width(tables[0].schema[c].type), values,
                ends);
  }
}

std::vector<std::vector<uint64_t>> place_chunks(const Path& path, const StepHeader& header,
                                                const std::vector<std::vector<ChunkRoom>>& rooms) {
  std::vector<std::vector<uint64_t>> offsets(rooms.size());
  Node file = Node::open_file(path, true);
  std::vector<Node> datasets;
  for (const openpmd::RecordName& name : openpmd::name_records(header.schema))
    datasets.push_back(species_of(file, header).open(name.path()));
  for (const grid::Array& array : header.summary.arrays)
    datasets.push_back(open_mesh(file, header.summary.step, array));
  const size_t columns = header.schema.size();
  for (size_t writer = 0; writer < rooms.size(); ++writer) {
    for (const auto& [dataset, index, size] : rooms[writer]) {
      const h5::Shape start = dataset < columns
                                  ? h5::Shape{index * rows_per_chunk(header.summary.records_out)}
                                  : start_of_chunk(header.summary.arrays.at(dataset - columns),
                                                   static_cast<int64_t>(index));
      offsets[writer].push_back(datasets.at(dataset).place_chunk(start, size));
    }
  }
  // Closing a dataset writes its index too, but a failure would go unseen.
  h5::check(H5Fflush(file.id(), H5F_SCOPE_LOCAL), "write " + file.path());
  datasets.clear();
  file.close_file();
  return offsets;
}

void finish_step_file(const Path& path, const StepHeader& header, const Offsets& offsets) {
  Node file = Node::open_file(path, true);
  describe(file, header);
  grid::ArrayPlaces places{offsets.arrays, header.storage.compression};
  for (const grid::Array& array : header.summary.arrays) {
    if (places.compression != Compression::none)
      places.chunks.push_back(find_mesh_chunks(open_mesh(file, header.summary.step, array), array));
  }
  file.close_file();
  const posix::File plain(path, O_WRONLY | O_APPEND);
  if (!header.summary.arrays.empty())
    plain.write(grid::make_trailer(header.summary.arrays, places));
  plain.sync();
}

void write_linked_iteration(const Path& path, const std::vector<LinkedStep>& steps) {
  Node file = Node::create_file(path);
  write_series_attributes(file, "fileBased", "openpmd_%06T");
  for (const auto& [header, target] : steps) {
    const StepSummary& summary = header.summary;
    const Node iteration = iteration_for(file, summary.timestep, header.info);
    const auto link = [&](const char* group, const std::string& name) {
      const Node parent = iteration.group(group);
      const std::string place = fmt::format("/data/{}/{}/{}", summary.step, group, name);
      if (parent.has(name)) return;
      h5::check(H5Lcreate_external(target.c_str(), place.c_str(), parent.id(), name.c_str(),
                                   H5P_DEFAULT, H5P_DEFAULT),
                "link to " + target.string());
    };
    iteration.group("particles");
    if (!header.schema.empty()) link("particles", summary.stream);
    for (const grid::Array& array : summary.arrays) {
      if (!file.has_attribute("meshesPath")) file.set("meshesPath", "meshes/");
      link("meshes", array.path().substr(0, array.path().find('/')));
    }
  }
  file.close_file();
}

struct SeriesWriter::State {
  Node file;
};

SeriesWriter::SeriesWriter(const Path& path) : state_(new State{Node::create_file(path)}) {
  write_series_attributes(state_->file, "groupBased", "/data/%T/");
  write_format_version(state_->file);
  state_->file.group("data");
}

SeriesWriter::~SeriesWriter() = default;

void SeriesWriter::add(const StepHeader& header, const wire::Table& table,
                       const ArrayReader& read_array) {
  const std::vector<Node> datasets = lay_out(state_->file, header);
  describe(state_->file, header);
  for (const grid::Array& array : header.summary.arrays) {
    const Node mesh = create_mesh(state_->file, header, array);
    read_array(array, [&](uint64_t first, const wire::Table& cells) {
      write_mesh(mesh, array, first, cells);
    });
  }
  for (size_t c = 0; c < datasets.size() && table.rows > 0; ++c) {
    datasets[c].write(h5::native_type(table.schema[c].type), table.columns[c]);
  }
  h5::check(H5Fflush(state_->file.id(), H5F_SCOPE_LOCAL), "write " + state_->file.path());
}

void SeriesWriter::finish() { state_->file.close_file(); }

}  // namespace jitstager::files
