#include "formats/files/stripe_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/posix/error.hpp"

namespace jitstager::files {

JITSTAGER_DEFINE_JSON(WriteOptions, stripe, buffer, maps)

StripeWriter::StripeWriter(const posix::File& file, uint64_t offset, uint64_t size,
                           const WriteOptions& options)
    : file_(file),
      maps_(options.maps),
      stripe_(options.stripe),
      next_(offset),
      end_(offset + size),
      window_first_(offset),
      window_end_(offset) {
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) throw_errno("cannot inspect " + file.name());
  if (stripe_ == 0) stripe_ = status.st_blksize;
  window_size_ = posix::round_up(std::max<uint64_t>(options.buffer, 1), stripe_);
  // Reserve the space, since writing a mapped page on a full disk raises SIGBUS. Unlike
  // posix_fallocate, fallocate never falls back on writing, which could overwrite another writer's
  // bytes.
  if (maps_ && size > 0 &&
      ::fallocate(file.descriptor(), 0, static_cast<off_t>(offset), static_cast<off_t>(size)) != 0)
    throw_errno("cannot make room for --io mmap in " + file.name());
}

void StripeWriter::open_window() {
  window_first_ = next_;
  window_end_ = std::min(end_, next_ / stripe_ * stripe_ + window_size_);
  if (!maps_) return;
  const uint64_t start = next_ - next_ % ::getpagesize();
  mapping_ = posix::Mapping(file_, start, window_end_ - start, true);
  // On a copy-on-write file system even claimed room can run out, which this reports as an error.
  if (!posix::map_for_writing(mapping_.data(), mapping_.size()))
    throw_errno("cannot make room for --io mmap in " + file_.name());
}

void StripeWriter::write(std::string_view bytes) {
  if (bytes.size() > end_ - next_)
    throw Error("more was written to " + file_.name() + " than was reserved");
  while (!bytes.empty()) {
    if (next_ == window_end_) open_window();
    const std::string_view part = bytes.substr(0, window_end_ - next_);
    bytes.remove_prefix(part.size());
    if (maps_) std::ranges::copy(part, mapping_.data() + mapping_.size() - (window_end_ - next_));
    next_ += part.size();
    if (maps_) continue;
    // What fills a whole window needs no buffer.
    const bool is_whole = part.size() == window_end_ - window_first_;
    if (!is_whole) buffer_.append(part);
    if (next_ < window_end_) continue;
    file_.write_at(window_first_, is_whole ? part : buffer_);
    buffer_.clear();
  }
}

}  // namespace jitstager::files
