#include "formats/files/hdf5/provenance.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <numeric>

#include "formats/openpmd/record_names.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

constexpr std::string_view attribute_prefix = "attr_";
constexpr std::array<const char*, 4> shape_names = {"none", "orthogonal", "triclinic", "general"};

void write_info(const Node& species, const wire::StepInfo& info) {
  species.set("timestep", H5T_NATIVE_INT64, {}, &info.timestep);
  if (info.time) species.set("time", *info.time);
  if (!info.units.empty()) species.set("unitStyle", info.units);
  for (const wire::Attribute& attribute : info.attributes) {
    const std::string name = std::string(attribute_prefix) + attribute.name;
    if (attribute.text) {
      species.set(name, *attribute.text);
    } else {
      species.set(name, attribute.number);
    }
  }
  if (info.box.shape == wire::Box::Shape::none) return;
  species.set("boxShape", shape_names.at(static_cast<size_t>(info.box.shape)));
  species.set("boxLo", info.box.lo);
  species.set("boxHi", info.box.hi);
  // Flat, because openpmd-api drops a species that has a 3 by 3 attribute.
  species.set("boxCell", H5T_NATIVE_DOUBLE, {9}, info.box.cell.data());
  species.set("boxBoundary", info.box.boundary);
}

wire::StepInfo read_info(const Node& species) {
  wire::StepInfo info;
  species.get("timestep", H5T_NATIVE_INT64, &info.timestep);
  if (species.has_attribute("time")) info.time = species.number_or("time", 0);
  info.units = species.text("unitStyle").value_or("");
  for (const std::string& name : species.attribute_names()) {
    if (!name.starts_with(attribute_prefix)) continue;
    const std::optional<std::string> text = species.text(name);
    info.attributes.push_back(
        {name.substr(attribute_prefix.size()), text ? 0 : species.number_or(name, 0), text});
  }
  for (size_t shape = 1; shape < shape_names.size(); ++shape) {
    if (species.text("boxShape") != shape_names[shape]) continue;
    info.box.shape = static_cast<wire::Box::Shape>(shape);
    species.get("boxLo", H5T_NATIVE_DOUBLE, info.box.lo.data(), 3);
    species.get("boxHi", H5T_NATIVE_DOUBLE, info.box.hi.data(), 3);
    species.get("boxCell", H5T_NATIVE_DOUBLE, info.box.cell.data(), 9);
    info.box.boundary = species.text("boxBoundary").value_or("");
  }
  return info;
}

void write_dataset(const Node& own, const Dataset& dataset) {
  for (size_t end = dataset.path.find('/'); end != std::string::npos;
       end = dataset.path.find('/', end + 1)) {
    own.group(dataset.path.substr(0, end));
  }
  const h5::Id type = h5::native_type(dataset.type);
  const Node stored = own.dataset(dataset.path, type, {dataset.shape.begin(), dataset.shape.end()},
                                  h5::dataset_properties());
  if (!dataset.bytes.empty()) stored.write(type, dataset.bytes.data());
}

Dataset read_dataset(const Node& own, const Json& entry) {
  const Node stored = own.open(entry.at("path"));
  const h5::Shape shape = stored.shape();
  Dataset dataset{entry.at("path"), entry.at("type"), {shape.begin(), shape.end()}};
  const uint64_t size =
      std::reduce(shape.begin(), shape.end(), hsize_t{width(dataset.type)}, std::multiplies());
  // Allocate only if the file really holds that much, since the shape may be damaged.
  if (size == H5Dget_storage_size(stored.id())) dataset.bytes.resize(size);
  if (!dataset.bytes.empty()) stored.read(h5::native_type(dataset.type), dataset.bytes.data());
  if (entry.at("checksum") != XXH3_64bits(dataset.bytes.data(), dataset.bytes.size())) {
    throw Error(stored.path() + " is damaged: it does not match its checksum");
  }
  return dataset;
}

}  // namespace

std::string species_path(const std::string& stream, uint64_t step) {
  return fmt::format("data/{}/particles/{}", step, stream);
}

void write_provenance(const Node& file, const Node& species, const StepHeader& header) {
  write_info(species, header.info);
  const Node own = file.group("jitstager")
                       .group(std::to_string(header.summary.step))
                       .group(header.summary.stream);
  own.add_text("source", header.version.op.source);
  own.set("began", header.began);
  own.set("intervalBegan", header.interval_began);
  Json auxiliary = Json::array();
  for (const Dataset& dataset : header.auxiliary) {
    write_dataset(own, dataset);
    auxiliary.push_back({{"path", dataset.path},
                         {"type", dataset.type},
                         {"checksum", XXH3_64bits(dataset.bytes.data(), dataset.bytes.size())}});
  }
  own.add_text("provenance", to_text({{"annex", auxiliary},
                                      {"summary", header.summary},
                                      {"operator", header.version},
                                      {"columns", header.schema},
                                      {"precision", header.storage.precision}}));
}

StepHeader read_provenance(const Node& file, const std::string& stream, uint64_t step,
                           const DatasetChoice& wanted) {
  if (const double version = file.number_or(format_version_attribute, 0);
      version > step_format_version) {
    throw Error(
        fmt::format("{} its format version, {}, needs a newer JITStager", file.path(), version));
  }
  const Node own = file.open(fmt::format("jitstager/{}/{}", step, stream));
  const Node stored = own.open("provenance");
  const Node species = file.open(species_path(stream, step));
  StepHeader header;
  try {
    const Json json = Json::parse(stored.read_text());
    header = {json.at("summary"), read_info(species), json.at("operator"), json.at("columns")};
    header.began = own.number_or("began", 0);
    header.interval_began = own.number_or("intervalBegan", 0);
    header.storage.precision = json.at("precision");
    for (const Json& entry : json.value("annex", Json::array())) {
      if (wanted(entry.at("path"))) header.auxiliary.push_back(read_dataset(own, entry));
    }
  } catch (const Json::exception& error) {
    throw Error(stored.path() + " is damaged: " + error.what());
  }
  for (const openpmd::RecordName& name : openpmd::name_records(header.schema)) {
    species.open(name.path()).get("checksum", H5T_NATIVE_UINT64, &header.checksums.emplace_back());
  }
  return header;
}

}  // namespace jitstager::files
