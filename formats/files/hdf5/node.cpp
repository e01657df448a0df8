#include "formats/files/hdf5/node.hpp"

#include <cstring>

#include "formats/files/hdf5/compression.hpp"
#include "formats/files/hdf5/write_driver.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::files::h5 {
namespace {

Id file_access(bool writable) {
  static const bool started = [] {
    H5dont_atexit();  // Its clean-up would close files that another thread is still writing.
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    register_zstd_filter();
    return true;
  }();
  static_cast<void>(started);
  Id access(H5Pcreate(H5P_FILE_ACCESS), "make a property list");
  // Our files never change once they have their names, and some file systems have no locks.
  H5Pset_file_locking(access, false, true);
  if (writable) check(H5Pset_driver(access, write_driver(), nullptr), "choose a file driver");
  return access;
}

template <class Info>
herr_t collect_name(hid_t /*parent*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

std::string last_cause() {
  std::string cause;
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_UPWARD,
      [](unsigned depth, const H5E_error2_t* error, void* into) -> herr_t {
        if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(into) = error->desc;
        return 0;
      },
      &cause);
  // A failed system call is described at length; its errno text is the part that helps.
  constexpr std::string_view marker = "error message = '";
  if (const size_t start = cause.find(marker); start != std::string::npos) {
    cause.erase(0, start + marker.size());
    cause = cause.substr(0, cause.find('\''));
  }
  return cause;
}

void check(int64_t result, const std::string& action) {
  if (const std::optional<std::string> failure = failure_of_open_files()) throw Error(*failure);
  if (result < 0) throw Error("cannot " + action + ": " + last_cause());
}

Id string_type(size_t size) {
  Id type(H5Tcopy(H5T_C_S1), "make a string type");
  H5Tset_size(type, std::max<size_t>(size, 1));
  if (size != H5T_VARIABLE) H5Tset_strpad(type, H5T_STR_NULLPAD);
  return type;
}

Id native_type(wire::Type type) {
  if (type == wire::Type::text) return string_type(sizeof(wire::Text));
  const std::array types = {
      H5T_NATIVE_INT8,   H5T_NATIVE_UINT8, H5T_NATIVE_INT16,  H5T_NATIVE_UINT16, H5T_NATIVE_INT32,
      H5T_NATIVE_UINT32, H5T_NATIVE_INT64, H5T_NATIVE_UINT64, H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
  return {H5Tcopy(types.at(static_cast<size_t>(type))), "make a type"};
}

Id dataspace(const Shape& shape) {
  return {H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr), "make a shape"};
}

Id dataset_properties() {
  Id properties(H5Pcreate(H5P_DATASET_CREATE), "make a property list");
  H5Pset_obj_track_times(properties, false);
  return properties;
}

Id storage_properties(const Shape& chunk, grid::Compression compression) {
  Id properties = dataset_properties();
  if (compression == grid::Compression::none) {
    H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
    H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
    return properties;
  }
  const unsigned level = grid::zstd_level;
  H5Pset_chunk(properties, static_cast<int>(chunk.size()), chunk.data());
  H5Pset_shuffle(properties);
  check(compression == grid::Compression::zstd
            ? H5Pset_filter(properties, zstd_filter, H5Z_FLAG_MANDATORY, 1, &level)
            : H5Pset_deflate(properties, grid::deflate_level),
        "set up compression");
  return properties;
}

Node Node::create_file(const Path& path, bool aligns) {
  const Id access = file_access(true);
  if (aligns) H5Pset_alignment(access, 65536, 4096);
  return {{H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), "create " + path.string()},
          path.string() + ":"};
}

Node Node::open_file(const Path& path, bool writable) {
  const Id access = file_access(writable);
  return {{H5Fopen(path.c_str(), writable ? H5F_ACC_RDWR : H5F_ACC_RDONLY, access),
           "open " + path.string()},
          path.string() + ":"};
}

void Node::close_file() {
  take_failure_of_closed_file();  // Discards any failure of an earlier, abandoned file.
  const herr_t result = H5Fclose(id_.release());
  if (const std::optional<std::string> failure = take_failure_of_closed_file())
    throw Error(*failure);
  check(result, "write " + path_);
}

bool Node::has(const std::string& name) const {
  return H5Lexists(id_, name.c_str(), H5P_DEFAULT) > 0;
}

Node Node::open(const std::string& name) const {
  const std::string path = path_ + "/" + name;
  return {{H5Oopen(id_, name.c_str(), H5P_DEFAULT), "open " + path}, path};
}

Node Node::group(const std::string& name) const {
  if (has(name)) return open(name);
  const std::string path = path_ + "/" + name;
  return {{H5Gcreate2(id_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT), "create " + path},
          path};
}

Node Node::dataset(const std::string& name, hid_t type, const Shape& shape,
                   hid_t properties) const {
  const std::string path = path_ + "/" + name;
  const Id space = dataspace(shape);
  return {{H5Dcreate2(id_, name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT),
           "create " + path},
          path};
}

std::vector<std::string> Node::children() const {
  std::vector<std::string> names;
  check(H5Literate(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name<H5L_info_t>, &names),
        "list " + path_);
  return names;
}

Shape Node::shape() const {
  const Id space(H5Dget_space(id_), "inspect " + path_);
  Shape shape(H5Sget_simple_extent_ndims(space));
  H5Sget_simple_extent_dims(space, shape.data(), nullptr);
  return shape;
}

void Node::write(hid_t type, const void* values) const {
  check(H5Dwrite(id_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), "write " + path_);
}

std::pair<Id, Id> Node::select_slices(hsize_t first, hsize_t count) const {
  Shape extent = shape();
  Shape start(extent.size());
  Id in_file = dataspace(extent);
  start.at(0) = first;
  extent[0] = count;
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, extent.data(), nullptr);
  return {dataspace(extent), std::move(in_file)};
}

void Node::write_slices(hid_t type, hsize_t first, hsize_t count, const void* values) const {
  const auto [in_memory, in_file] = select_slices(first, count);
  check(H5Dwrite(id_, type, in_memory, in_file, H5P_DEFAULT, values), "write " + path_);
}

uint64_t Node::place_chunk(const Shape& start, size_t size) const {
  // HDF5 has no call that only allocates a compressed chunk.
  const void* bytes = placeholder_bytes(size);
  check(H5Dwrite_chunk(id_, H5P_DEFAULT, 0, start.data(), size, bytes), "write " + path_);
  const std::optional<uint64_t> offset = take_placeholder_offset();
  if (!offset) throw Error("cannot write " + path_ + ": HDF5 did not say where it put a chunk");
  return *offset;
}

void Node::read_slices(hid_t type, hsize_t first, hsize_t count, void* into) const {
  const auto [in_memory, in_file] = select_slices(first, count);
  check(H5Dread(id_, type, in_memory, in_file, H5P_DEFAULT, into), "read " + path_);
}

void Node::read(hid_t type, void* into) const {
  check(H5Dread(id_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, into), "read " + path_);
}

void Node::add_text(const std::string& name, const std::string& text) const {
  const Id type = string_type(text.size());
  H5Tset_cset(type, H5T_CSET_UTF8);
  dataset(name, type, {}, dataset_properties()).write(type, text.c_str());
}

std::string Node::read_text() const {
  const Id type(H5Dget_type(id_), "inspect " + path_);
  if (!shape().empty() || H5Tis_variable_str(type) != 0) throw Error(path_ + " is not a text");
  std::string text(H5Tget_size(type), '\0');
  read(type, text.data());
  return text.substr(0, text.find('\0'));
}

void Node::set(const std::string& name, hid_t type, const Shape& shape, const void* values) const {
  const Id space = dataspace(shape);
  const std::string action = "write " + path_ + "@" + name;
  const Id attribute(H5Acreate2(id_, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT), action);
  check(H5Awrite(attribute, type, values), action);
}

void Node::set(const std::string& name, const std::string& text) const {
  set(name, string_type(text.size()), {}, text.c_str());
}

void Node::set(const std::string& name, const std::vector<std::string>& texts) const {
  size_t size = 1;
  for (const std::string& text : texts) size = std::max(size, text.size());
  std::string padded;
  for (const std::string& text : texts) padded.append(text).append(size - text.size(), '\0');
  set(name, string_type(size), {texts.size()}, padded.data());
}

std::vector<std::string> Node::attribute_names() const {
  std::vector<std::string> names;
  check(H5Aiterate2(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name<H5A_info_t>, &names),
        "list " + path_);
  return names;
}

Id Node::attribute(const std::string& name) const {
  return {H5Aopen(id_, name.c_str(), H5P_DEFAULT), "read " + path_ + "@" + name};
}

Id Node::attribute_type(const std::string& name) const {
  return {H5Aget_type(attribute(name)), "inspect " + path_};
}

void Node::get(const std::string& name, hid_t type, void* into, size_t count) const {
  if (attribute_size(name) != count) {
    throw Error(path_ + "@" + name + " should have " + std::to_string(count) + " values");
  }
  check(H5Aread(attribute(name), type, into), "read " + path_ + "@" + name);
}

size_t Node::attribute_size(const std::string& name) const {
  return H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute(name)), "inspect " + path_));
}

std::vector<std::string> Node::texts(const std::string& name) const {
  const Id type = attribute_type(name);
  std::vector<std::string> all(attribute_size(name));
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> pointers(all.size());
    get(name, type, static_cast<void*>(pointers.data()), all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      if (pointers[i] != nullptr) all[i] = pointers[i];
      H5free_memory(pointers[i]);
    }
    return all;
  }
  const size_t size = H5Tget_size(type);
  std::string padded(all.size() * size, '\0');
  get(name, type, padded.data(), all.size());
  for (size_t i = 0; i < all.size(); ++i)
    all[i].assign(&padded[i * size], strnlen(&padded[i * size], size));
  return all;
}

double Node::number_or(const std::string& name, double otherwise) const {
  if (has_attribute(name)) get(name, H5T_NATIVE_DOUBLE, &otherwise);
  return otherwise;
}

std::optional<std::string> Node::text(const std::string& name) const {
  if (!has_attribute(name)) return std::nullopt;
  if (H5Tget_class(attribute_type(name)) != H5T_STRING || attribute_size(name) != 1)
    return std::nullopt;
  return texts(name).front();
}

}  // namespace jitstager::files::h5
