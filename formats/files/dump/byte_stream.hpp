// A file's bytes, decompressed if need be, in a window that the reader moves forward.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/files/step_source.hpp"

struct archive;

namespace jitstager::files {

class ByteStream {
 public:
  /// "-" is standard input.
  ByteStream(const Path& path, ReadOptions options);
  /// Reads from memory, which must outlive the stream.
  ByteStream(std::string_view bytes, ReadOptions options);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  const std::string& name() const { return name_; }
  const ReadOptions& options() const { return options_; }

  /// What has been read and not yet consumed. It moves when the window is extended.
  char* data() { return window_.data() + start_; }
  size_t size() const { return end_ - start_; }
  std::string_view view() const { return {window_.data() + start_, size()}; }

  /// Reads some more. Returns false at the end.
  bool extend();
  /// Reads until the window holds `count` bytes. Returns false if the input ends first.
  bool extend_to(size_t count);
  void consume(size_t count) {
    start_ += count;
    consumed_ += count;
  }
  /// The window's offset in the file. Returns nullopt unless the input is an uncompressed regular
  /// file, which can be read again at that offset.
  std::optional<uint64_t> file_offset() const {
    return is_plain_ ? std::optional(consumed_) : std::nullopt;
  }

 private:
  void start();
  [[noreturn]] void fail() const;
  ssize_t read_input(const void** bytes);
  bool extend_from_file();
  /// Returns where `count` more bytes may be put. The window may move.
  char* make_room(size_t count);

  std::string name_;
  ReadOptions options_;
  bool is_in_pipe_set_ = false;
  std::string piped_;
  posix::File file_;
  std::string_view memory_;
  std::vector<char> input_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool ended_ = false;
  bool input_ended_ = false;
  std::string window_;
  size_t start_ = 0;
  size_t end_ = 0;
  uint64_t consumed_ = 0;
  bool is_plain_ = false;
};

}  // namespace jitstager::files
