#include "formats/files/dump/byte_stream.hpp"

#include <archive.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "formats/files/dump/pipe_set.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/parallel.hpp"

namespace jitstager::files {
namespace {

constexpr size_t least_read = size_t{256} << 10;
/// A thread reads this much at a time, which stays in the cache until its lines are found.
constexpr size_t most_read = size_t{2} << 20;

}  // namespace

ByteStream::ByteStream(const Path& path, ReadOptions options)
    : name_(path == "-" ? "standard input" : path.string()),
      options_(std::move(options)),
      is_in_pipe_set_(options_.pipes && options_.pipes->has(path)),
      input_(least_read),
      archive_(archive_read_new(), archive_read_free) {
  if (!is_in_pipe_set_)
    file_ = path == "-" ? posix::File(::dup(STDIN_FILENO), name_) : posix::File(path, O_RDONLY);
  options_.follow = options_.follow && path != "-" && std::filesystem::is_regular_file(path);
  start();
  is_plain_ = path != "-" && std::filesystem::is_regular_file(path) &&
              archive_filter_count(archive_.get()) == 1;
}

ByteStream::ByteStream(std::string_view bytes, ReadOptions options)
    : name_("input"),
      options_(std::move(options)),
      memory_(bytes),
      archive_(archive_read_new(), archive_read_free) {
  start();
}

ByteStream::~ByteStream() = default;

void ByteStream::start() {
  // Only these filters are enabled. The one for uuencode reads far ahead, and would stall a pipe or
  // --follow.
  for (const int filter : {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_BZIP2, ARCHIVE_FILTER_XZ,
                           ARCHIVE_FILTER_LZMA, ARCHIVE_FILTER_ZSTD, ARCHIVE_FILTER_LZ4}) {
    archive_read_support_filter_by_code(archive_.get(), filter);
  }
  archive_read_support_format_raw(archive_.get());
  archive_read_support_format_empty(archive_.get());
  const auto read = [](archive*, void* self, const void** bytes) {
    return static_cast<ByteStream*>(self)->read_input(bytes);
  };
  archive_entry* entry = nullptr;
  int status = archive_read_open(archive_.get(), this, nullptr, read, nullptr);
  if (status == ARCHIVE_OK) status = archive_read_next_header(archive_.get(), &entry);
  ended_ = status == ARCHIVE_EOF;
  if (status < ARCHIVE_WARN) fail();
}

void ByteStream::fail() const {
  const char* cause = archive_error_string(archive_.get());
  throw Error("cannot read " + name_ + ": " + (cause != nullptr ? cause : "it is damaged"));
}

ssize_t ByteStream::read_input(const void** bytes) {
  if (!file_ && !is_in_pipe_set_) {
    *bytes = memory_.data();
    return std::ssize(std::exchange(memory_, {}));
  }
  *bytes = input_.data();
  const double since = posix::steady_time();
  while (!options_.interrupted()) {
    if (is_in_pipe_set_) {
      std::optional<std::string> piped = options_.pipes->read(name_);
      if (!piped) continue;
      if (piped->empty()) break;
      piped_ = std::move(*piped);
      *bytes = piped_.data();
      return std::ssize(piped_);
    }
    if (pollfd waiting{file_.descriptor(), POLLIN, 0}; ::poll(&waiting, 1, 100) <= 0) continue;
    const ssize_t count =
        TEMP_FAILURE_RETRY(::read(file_.descriptor(), input_.data(), input_.size()));
    if (count < 0) archive_set_error(archive_.get(), errno, "%s", std::strerror(errno));
    if (count != 0) return count;
    if (!options_.follow) break;
    if (options_.idle_timeout > 0 && posix::steady_time() - since > options_.idle_timeout) break;
    ::usleep(20000);
  }
  input_ended_ = true;
  return 0;
}

bool ByteStream::extend() {
  if (ended_) return false;
  if (is_plain_ && !options_.follow) return extend_from_file();
  const void* bytes = nullptr;
  size_t count = 0;
  la_int64_t offset = 0;
  const int status = archive_read_data_block(archive_.get(), &bytes, &count, &offset);
  if (status < ARCHIVE_WARN) {
    if (!input_ended_) fail();
    options_.warn(name_ + " is cut short inside its compressed data");
  }
  ended_ = status == ARCHIVE_EOF || status < ARCHIVE_WARN;
  if (ended_) return false;
  std::copy_n(static_cast<const char*>(bytes), count, make_room(count));
  end_ += count;
  return true;
}

/// Reads straight into the window. Several threads share the work once a frame has proved large.
bool ByteStream::extend_from_file() {
  const size_t each = std::clamp(size(), least_read, most_read);
  const size_t threads =
      std::clamp<size_t>(size() / each, 1, std::max<size_t>(options_.threads, 1));
  char* into = make_room(threads * each);
  const uint64_t offset = consumed_ + size();
  std::vector<size_t> counts(threads);
  if (!options_.interrupted()) {
    posix::in_parallel(threads, [&](size_t t) {
      const ssize_t count = TEMP_FAILURE_RETRY(::pread(file_.descriptor(), into + t * each, each,
                                                       static_cast<off_t>(offset + t * each)));
      if (count < 0) throw_errno("cannot read " + name_);
      counts[t] = count;
    });
  }
  for (const size_t count : counts) {
    end_ += count;
    if (count < each) break;
  }
  ended_ = counts[0] == 0;
  return !ended_;
}

char* ByteStream::make_room(size_t count) {
  if (start_ >= size()) {
    std::memmove(window_.data(), data(), size());
    end_ -= std::exchange(start_, 0);
  }
  window_.resize(std::max(window_.size(), end_ + count));
  return window_.data() + end_;
}

bool ByteStream::extend_to(size_t count) {
  while (size() < count) {
    if (!extend()) return false;
  }
  return true;
}

}  // namespace jitstager::files
