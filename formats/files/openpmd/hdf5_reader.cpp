#include <fmt/format.h>

#include <bit>

#include "formats/files/openpmd/iteration_reader.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/table.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {
namespace {

using h5::Node;

/// Opens `path` below `from`, or returns nullopt if a group on the way is missing. An empty path,
/// "/" or "./" leads to `from` itself.
std::optional<Node> follow(const Node& from, const std::string& path) {
  std::string plain;
  for (const std::string& name : split(path, '/')) {
    if (name.empty() || name == ".") continue;
    plain += (plain.empty() ? "" : "/") + name;
    if (!from.has(plain)) return std::nullopt;
  }
  return from.open(plain.empty() ? "." : plain);
}

bool is_beam_physics(const Node& file) {
  return file.text("openPMDextension").value_or("").find("BeamPhysics") != std::string::npos;
}

std::optional<wire::Type> column_type(hid_t type) {
  const size_t size = H5Tget_size(type);
  switch (H5Tget_class(type)) {
    case H5T_FLOAT: return size == 4 ? wire::Type::f32 : wire::Type::f64;
    case H5T_ENUM: return wire::Type::i32;  // How h5py and openpmd-api store a bool.
    case H5T_INTEGER:
      return static_cast<wire::Type>(2 * std::min(std::countr_zero(size), 3) +
                                     (H5Tget_sign(type) == H5T_SGN_NONE ? 1 : 0));
    case H5T_STRING:
      if (H5Tis_variable_str(type) == 0 && size <= sizeof(wire::Text)) return wire::Type::text;
      [[fallthrough]];
    default: return std::nullopt;
  }
}

openpmd::Attribute load_attribute(const Node& node, const std::string& name) {
  const h5::Id type = node.attribute_type(name);
  const size_t count = node.attribute_size(name);
  openpmd::Attribute attribute;
  if (count == 0) return attribute;
  if (H5Tget_class(type) == H5T_STRING) attribute.texts = node.texts(name);
  attribute.type = column_type(type);
  if (!attribute.type) return attribute;
  const wire::Table values = wire::Table::allocate({{name, *attribute.type}}, count);
  if (attribute.texts.empty()) {
    node.get(name, h5::native_type(*attribute.type), values.columns[0], count);
    for (size_t i = 0; i < count; ++i) attribute.numbers.push_back(values.number(0, i));
  } else {
    std::ranges::copy(attribute.texts[0], values.columns[0]);
  }
  attribute.first = values.slice(0, 1).bytes(0);
  return attribute;
}

/// `name` is the node's path in its file. Groups are followed `depth` levels down.
openpmd::Entry load_entry(const Node& node, const std::string& name, int depth) {
  openpmd::Entry entry{.name = name, .is_dataset = node.is_dataset()};
  for (const std::string& attribute : node.attribute_names())
    entry.attributes[attribute] = load_attribute(node, attribute);
  if (entry.is_dataset) {
    entry.type = column_type(h5::Id(H5Dget_type(node.id()), "inspect " + node.path()));
    for (const hsize_t extent : node.shape()) entry.shape.push_back(static_cast<int64_t>(extent));
    return entry;
  }
  for (const std::string& child : depth > 0 ? node.children() : std::vector<std::string>()) {
    if (child == "particlePatches") continue;
    entry.children[child] =
        load_entry(node.open(child), fmt::format("{}/{}", name, child), depth - 1);
  }
  return entry;
}

class Hdf5Reader : public IterationReader {
 public:
  void open(const Path& path, uint64_t unnumbered) override {
    file_ = Node::open_file(path);
    left_ = iterations_of(*file_, unnumbered);
  }

  std::optional<openpmd::Iteration> next() override {
    if (left_.empty()) return std::nullopt;
    const auto place = left_.extract(left_.begin());
    const std::optional<openpmd::Entry> group = load(place.mapped(), 0);
    if (!group) throw Error("its basePath leads to " + place.mapped() + ", which is not there");
    openpmd::Iteration iteration(place.key(), *group);
    iteration.is_beam_physics = is_beam_physics(*file_);
    const auto below = [&](const char* attribute, const char* usual, int depth) {
      const std::string path = group->name + "/" + file_->text(attribute).value_or(usual);
      return load(path, depth).value_or(openpmd::Entry());
    };
    if (!iteration.is_beam_physics) iteration.meshes = below("meshesPath", "meshes", 2).children;
    const openpmd::Entry particles = below("particlesPath", "particles", 3);
    iteration.species = particles.children;
    // Older BeamPhysics files have one species, and no group of its own round its records.
    if (iteration.is_beam_physics && particles.find("position") != nullptr) {
      const std::string name = particles.text("speciesType");
      iteration.species = {{name.empty() ? "particles" : name, particles}};
    }
    return iteration;
  }

  void read(const openpmd::Entry& dataset, char* into) override {
    file_->open(dataset.name).read(h5::native_type(dataset.type.value()), into);
  }

 private:
  std::optional<openpmd::Entry> load(const std::string& path, int depth) const {
    const std::optional<Node> node = follow(*file_, path);
    if (!node) return std::nullopt;
    return load_entry(*node, node->path().substr(file_->path().size()), depth);
  }

  std::optional<Node> file_;
  std::map<uint64_t, std::string> left_;
};

}  // namespace

std::unique_ptr<IterationReader> make_hdf5_reader() { return std::make_unique<Hdf5Reader>(); }

std::map<uint64_t, std::string> iterations_of(const Node& file, uint64_t unnumbered) {
  if (!file.has_attribute("openPMD")) throw Error(file.path() + " it is HDF5, but not openPMD");
  // Version 1 of the standard fixes the base path.
  const std::string usual = "/data/%T/";
  const bool may_differ = is_beam_physics(file) || !file.has("data");
  const std::string base = may_differ ? file.text("basePath").value_or(usual) : usual;
  const size_t mark = base.find("%T");
  const std::string start = base.substr(0, mark);
  const std::optional<Node> parent = follow(file, start);
  if (!parent) return {};
  if (mark == std::string::npos) return {{unnumbered, start}};
  // HDF5 has no steps of its own, so a variable-based file holds one iteration.
  if (file.text("iterationEncoding") == "variableBased") {
    if (parent->has_attribute("snapshot")) parent->get("snapshot", H5T_NATIVE_UINT64, &unnumbered);
    return {{unnumbered, start}};
  }
  std::map<uint64_t, std::string> iterations;
  for (const std::string& name : parent->children()) {
    const std::optional<uint64_t> number = to_number<uint64_t>(name);
    if (!number) {
      throw Error(fmt::format(
          "{}/{} is no iteration: under the basePath {}, each group's name must be a number",
          parent->path(), name, base));
    }
    iterations[*number] = start + name + base.substr(mark + 2);
  }
  return iterations;
}

}  // namespace jitstager::files
