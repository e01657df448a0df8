#include "smarttap/array_reader.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/grid/array_file.hpp"
#include "formats/grid/queued_read.hpp"
#include "formats/posix/clock.hpp"
#include "formats/wire/run/journal_lines.hpp"
#include "smarttap/transport/call.hpp"

namespace jitstager::tap {
namespace {

using grid::QueuedReadReply;
using transport::Call;

constexpr useconds_t retry_pause = 50000;

[[noreturn]] void throw_no_such_array(const grid::ReadRequest& request, const std::string& hint) {
  throw UsageError(fmt::format("step {} of '{}' has no array '{}'. {}", request.step,
                               request.stream, request.array, hint));
}

grid::Array read_file(const Path& path, const grid::ReadRequest& request, wire::Type type,
                      const grid::Cells* into) {
  const grid::ArrayFile file(path);
  const grid::Array* array = find_array(file.arrays(), request.array);
  if (array == nullptr) {
    std::vector<std::string> names(file.arrays().size());
    std::ranges::transform(file.arrays(), names.begin(), &grid::Array::name);
    throw_no_such_array(request, names.empty() ? "" : wire::suggest(request.array, names));
  }
  if (into != nullptr) check_read(*array, type, into->slab);
  if (into != nullptr && volume(into->slab) > 0) file.read(*array, *into);
  return *array;
}

/// One read from the stagers' write queues ("stealing"). It holds their replies in stager order,
/// which is also rank order, so a later reply's cells overwrite an earlier one's.
class QueuedRead {
 public:
  /// Asks each stager that has taps, and stops at the first that does not have the step queued.
  QueuedRead(const wire::Contact& contact, const grid::ReadRequest& request) {
    const double timeout = contact.settings.timeout;
    const transport::Address first{contact.host, contact.port};
    ask(Call(first, contact.key, request, timeout));
    const auto size = static_cast<uint32_t>(contact.addresses.size());
    if (state() != QueuedReadReply::State::queued || size == 1) return;
    const std::vector<transport::Address> stagers =
        Call(first, contact.key, transport::Attach(), timeout).reply().stagers;
    const uint32_t ranks = replies_[0].ranks;
    for (uint32_t stager = 1; stager < size && state() == QueuedReadReply::State::queued;
         ++stager) {
      if (wire::first_rank_of(stager, ranks, size) < wire::first_rank_of(stager + 1, ranks, size))
        ask(Call(stagers.at(stager), contact.key, request, timeout));
    }
  }

  QueuedReadReply::State state() const { return replies_.back().state; }

  std::optional<grid::Array> array() const {
    std::optional<grid::Array> known;
    for (const QueuedReadReply& reply : replies_) {
      if (known && reply.array && known != reply.array)
        throw Error("ranks disagree on what '" + known->name + "' is");
      if (reply.array) known = reply.array;
    }
    return known;
  }

  void paint(const grid::Array& array, const grid::Cells& into) const {
    if (std::ranges::none_of(replies_, &QueuedReadReply::is_whole)) fill(into, array.fill);
    const size_t dimensions = array.shape.size();
    std::string bytes;
    for (size_t s = 0; s < replies_.size(); ++s) {
      for (size_t at = 0; at < replies_[s].slabs.size(); at += 3 * dimensions) {
        grid::Cells part = grid::Cells::packed(grid::slab_at(replies_[s].slabs, at, dimensions),
                                               nullptr, into.width);
        const grid::Cells target = into.narrowed(part.slab);
        if (target.steps == part.steps) {
          calls_[s].receive(target.first, part.bytes());
          continue;
        }
        bytes.resize(std::max<size_t>(bytes.size(), part.bytes()));
        calls_[s].receive(part.first = bytes.data(), part.bytes());
        copy_common(part, target);
      }
    }
  }

 private:
  void ask(Call<grid::ReadRequest> call) {
    replies_.push_back(calls_.emplace_back(std::move(call)).reply());
  }

  std::vector<Call<grid::ReadRequest>> calls_;
  std::vector<QueuedReadReply> replies_;
};

}  // namespace

void check_read(const grid::Array& array, wire::Type type, const grid::Slab& slab) {
  if (array.type != type) {
    throw UsageError(fmt::format("'{}' is {}, and cannot be read as {}", array.name,
                                 describe(array), type_name(type)));
  }
  check_slab(array, slab);
}

uint64_t ArrayReader::stored_step(uint64_t back, uint64_t end) const {
  std::map<uint64_t, Path> steps = run_.step_files()[stream_];
  steps.erase(steps.lower_bound(end), steps.end());
  const auto leave_out_superseded = [&](const std::string&, const Json& rewind) {
    if (rewind.at("stream") != stream_) return;
    for (const uint64_t step : rewind.at("superseded")) steps.erase(step);
  };
  wire::read_journal_lines(run_.journal(), leave_out_superseded, "rewind");
  if (back > steps.size()) {
    throw Error(fmt::format("{} holds only {} earlier steps of '{}'", run_.root().string(),
                            steps.size(), stream_));
  }
  return std::prev(steps.end(), static_cast<ptrdiff_t>(back))->first;
}

grid::Array ArrayReader::read(uint64_t step, const std::string& name, wire::Type type,
                              const grid::Cells* into) const {
  grid::ReadRequest request{stream_, step, name};
  const bool has_cells = into != nullptr && volume(into->slab) > 0;
  if (has_cells) grid::append_to(request.slab, into->slab);
  const Path path = run_.step_file(stream_, step);
  const double start = posix::steady_time();
  std::string obstacle;
  for (bool may_come = true; !std::filesystem::exists(path);) {
    if (!may_come || cancelled_)
      throw Error(fmt::format("step {} of '{}' cannot be read: {}", step, stream_, obstacle));
    const std::optional<wire::Contact> contact = run_.read_contact();
    if (!contact || contact->addresses.empty()) {
      obstacle = "it is not stored, and the run has no stagers";
      may_come = false;
      continue;
    }
    may_come = posix::steady_time() - start < contact->settings.timeout;
    try {
      const QueuedRead queued_read(*contact, request);
      if (queued_read.state() == QueuedReadReply::State::queued) {
        const std::optional<grid::Array> array = queued_read.array();
        if (!array) throw_no_such_array(request, "");
        if (into != nullptr) check_read(*array, type, into->slab);
        if (has_cells) queued_read.paint(*array, *into);
        return *array;
      }
      may_come &= queued_read.state() == QueuedReadReply::State::pending;
      obstacle =
          queued_read.state() == QueuedReadReply::State::settled
              ? "it was not stored; `jitstager ls` says why"
              : fmt::format("some rank has not ended it within {:g} s", contact->settings.timeout);
    } catch (const transport::Unreachable& error) {
      obstacle = std::string("it is not stored, and the stagers do not answer: ") + error.what();
      ::usleep(retry_pause);
    }
  }
  return read_file(path, request, type, into);
}

}  // namespace jitstager::tap
