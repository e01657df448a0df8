// A thin owner of HDF5 objects. The library is not thread-safe, so one thread at a time may use
// anything in this folder.
#pragma once

#include <hdf5.h>

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "formats/grid/chunks.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/schema.hpp"

namespace jitstager::files::h5 {

/// Why HDF5's last call failed, from its error stack.
std::string last_cause();

/// Throws Error if `result` is negative, or if a write to a file that is open has failed.
void check(int64_t result, const std::string& action);

/// Owns any identifier.
class Id {
 public:
  Id() = default;
  Id(hid_t id, const std::string& action) : id_(id) {
    if (id < 0) check(id, action);
  }
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

using Shape = std::vector<hsize_t>;

Id native_type(wire::Type type);
Id string_type(size_t size);
/// An empty shape is a scalar's.
Id dataspace(const Shape& shape);
Id dataset_properties();
/// For a dataset of values. If it is not compressed it is contiguous, has its room from the start,
/// and is not filled.
Id storage_properties(const Shape& chunk, grid::Compression compression);

/// A file, group or dataset.
class Node {
 public:
  /// With `aligns`, each dataset of 64 KiB or more starts on a page.
  static Node create_file(const Path& path, bool aligns = false);
  static Node open_file(const Path& path, bool writable = false);
  /// Unlike the destructor, reports a failure to write. Close the file's other nodes first.
  void close_file();

  hid_t id() const { return id_; }
  const std::string& path() const { return path_; }

  bool has(const std::string& name) const;
  Node open(const std::string& name) const;
  /// Opens a child group, creating it if need be.
  Node group(const std::string& name) const;
  Node dataset(const std::string& name, hid_t type, const Shape& shape,
               hid_t properties = H5P_DEFAULT) const;
  std::vector<std::string> children() const;
  bool is_dataset() const { return H5Iget_type(id_) == H5I_DATASET; }

  // Datasets.
  Shape shape() const;
  void write(hid_t type, const void* values) const;
  /// Writes `count` slices along the first dimension, from `first` on.
  void write_slices(hid_t type, hsize_t first, hsize_t count, const void* values) const;
  /// Makes room for the compressed chunk that begins at `start`, and returns its offset in the
  /// file. The caller must write its `size` bytes there.
  uint64_t place_chunk(const Shape& start, size_t size) const;
  void read(hid_t type, void* into) const;
  void read_slices(hid_t type, hsize_t first, hsize_t count, void* into) const;
  void add_text(const std::string& name, const std::string& text) const;
  std::string read_text() const;

  // Attributes. Text is fixed-length, as openPMD wants it.
  void set(const std::string& name, hid_t type, const Shape& shape, const void* values) const;
  void set(const std::string& name, const std::string& text) const;
  void set(const std::string& name, double number) const {
    set(name, H5T_NATIVE_DOUBLE, {}, &number);
  }
  void set(const std::string& name, std::span<const double> numbers) const {
    set(name, H5T_NATIVE_DOUBLE, {numbers.size()}, numbers.data());
  }
  void set(const std::string& name, const std::vector<std::string>& texts) const;
  std::vector<std::string> attribute_names() const;
  bool has_attribute(const std::string& name) const { return H5Aexists(id_, name.c_str()) > 0; }
  Id attribute_type(const std::string& name) const;
  /// Throws unless the attribute has exactly `count` values.
  void get(const std::string& name, hid_t type, void* into, size_t count = 1) const;
  size_t attribute_size(const std::string& name) const;
  /// The values of an attribute that holds text.
  std::vector<std::string> texts(const std::string& name) const;
  double number_or(const std::string& name, double otherwise) const;
  /// Nothing if there is no such attribute, or it is not a text.
  std::optional<std::string> text(const std::string& name) const;

 private:
  Node(Id id, std::string path) : id_(std::move(id)), path_(std::move(path)) {}
  Id attribute(const std::string& name) const;
  /// The dataspaces in memory and in the file.
  std::pair<Id, Id> select_slices(hsize_t first, hsize_t count) const;

  Id id_;
  std::string path_;
};

}  // namespace jitstager::files::h5
