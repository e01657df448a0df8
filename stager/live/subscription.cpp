#include "stager/live/subscription.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "formats/files/journal.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/run/journal_lines.hpp"
#include "smarttap/transport/channel.hpp"
#include "stager/cook/reader_filter.hpp"

namespace jitstager::stager {
namespace {

using transport::Call;

constexpr double search_period = 0.05;
/// Enough for a compilation and a filter, each at its limit.
constexpr double fetch_timeout = 180;

}  // namespace

Subscription::Subscription(SubscribeOptions options)
    : options_(std::move(options)),
      run_(options_.out),
      catalogue_(run_),
      id_(transport::random_id()),
      last_heard_(posix::steady_time()) {
  if (!options_.stream.empty()) wire::check_stream_name(options_.stream);
  if (options_.rank >= options_.ranks) throw UsageError("the rank must be from 0 to ranks - 1");
}

uint64_t Subscription::count_removed(uint64_t first, uint64_t end) {
  if (first >= end) return 0;
  const auto note = [this](const std::string&, const Json& steps) {
    for (const Json& step : steps) {
      if (step.at("stream") == stream()) removed_.insert(step.at("step").get<uint64_t>());
    }
  };
  wire::read_journal_lines(run_.journal(), note, "removal", &journal_read_);
  return std::distance(removed_.lower_bound(first), removed_.lower_bound(end));
}

const files::StepSummary* Subscription::find_journalled(uint64_t step) {
  const auto note = [this](const std::string&, const Json& entry) {
    if (entry.value("only_journalled", false) && entry.at("stream") == stream())
      journalled_[entry.at("step")] = entry;
  };
  if (!journalled_.contains(step))
    wire::read_journal_lines(run_.journal(), note, "step", &steps_read_);
  return journalled_.contains(step) && count_removed(step, step + 1) == 0 ? &journalled_[step]
                                                                          : nullptr;
}

void Subscription::seek(uint64_t step) {
  next_ = step;
  is_seeking_ = true;
  has_ended_ = false;
}

std::optional<Delivery> Subscription::next(double seconds) {
  const double deadline = posix::steady_time() + seconds;
  do {
    std::optional<Delivery> delivery;
    const uint64_t wanted = next_;
    try {
      if (link_ || connect()) delivery = ask_stagers(deadline - posix::steady_time());
    } catch (const transport::Unreachable&) {
      link_.reset();
    }
    if (!link_) delivery = look_at_files();
    if (run_stores_ && !options_.latest)
      missed_ += count_removed(wanted, delivery ? delivery->header.summary.step : next_);
    if (link_ || delivery) last_heard_ = posix::steady_time();
    if (delivery) {
      next_ = delivery->header.summary.step + 1;
      is_seeking_ = false;
      delivery->missed = std::exchange(missed_, 0);
      return delivery;
    }
    if (!link_ && !has_ended_)
      ::usleep(static_cast<useconds_t>(1e6 * std::min(search_period, seconds)));
  } while (!has_ended_ && posix::steady_time() < deadline);
  return std::nullopt;
}

std::string Subscription::await_stream() {
  while (!link_ && !has_ended_ && !next(0)) ::usleep(static_cast<useconds_t>(1e6 * search_period));
  return stream();
}

bool Subscription::connect() {
  const std::optional<wire::Contact> contact = run_.read_contact();
  if (!contact || contact->addresses.empty()) return false;
  const double before = posix::wall_time();
  const transport::Attach::Reply run =
      Call({contact->host, contact->port}, contact->key, transport::Attach(), options_.timeout)
          .reply();
  const double clock_offset = posix::clock_offset(before, run.clock, posix::wall_time());
  last_heard_ = posix::steady_time();
  if (!choose_stream(run.streams)) return false;
  link_ = {contact->key, run.stagers, clock_offset};
  run_stores_ = run.stores;
  superseded_ = files::read_journal(run_.journal()).superseded[options_.stream];
  last_files_.reset();
  removed_.clear();
  journalled_.clear();
  journal_read_ = steps_read_ = 0;
  catalogue_ = wire::Catalogue(run_, false);
  return true;
}

bool Subscription::choose_stream(const std::vector<std::string>& streams) {
  if (!options_.stream.empty() || streams.empty()) return !options_.stream.empty();
  const std::optional<std::string> usual = wire::default_stream(streams);
  if (!usual) {
    throw UsageError(
        fmt::format("the run has several streams, so name one: {}", fmt::join(streams, ", ")));
  }
  options_.stream = *usual;
  return true;
}

std::optional<Delivery> Subscription::ask_stagers(double seconds) {
  const bool has_file = catalogue_.find(options_.stream, next_).has_value();
  const Await await{
      id_, options_.stream, next_, wants_latest(), evicted_ == next_, has_file ? 0 : seconds};
  const StepNotice notice = Call(link_->stagers[0], link_->key, await, options_.timeout).reply();
  const uint64_t shown = notice.header ? notice.header->summary.step : 0;
  if (wants_latest()) next_ = std::max({next_, shown, std::max<uint64_t>(notice.settled, 1) - 1});
  if (notice.header && shown == next_) {
    std::optional<Delivery> delivery = fetch(notice);
    if (!delivery) evicted_ = next_;
    return delivery;
  }
  const uint64_t end =
      std::max({notice.settled, shown, has_file && next_ == await.from ? next_ + 1 : 0});
  while (next_ < end && !(notice.header && shown == next_)) {
    if (std::optional<Delivery> delivery = read_file(next_)) return delivery;
  }
  return std::nullopt;
}

files::Rows Subscription::share_of(const files::StepHeader& header) const {
  const auto [first, end] = options_.piece ? rows_of_piece(header, *options_.piece)
                                           : files::Rows{0, header.summary.records_out};
  return {first + (end - first) * options_.rank / options_.ranks,
          first + (end - first) * (options_.rank + 1) / options_.ranks};
}

std::optional<Delivery> Subscription::fetch(const StepNotice& notice) {
  Delivery delivery{*notice.header};
  // Cells are not cached beside files, so the step is then taken as evicted, and read once stored.
  if (run_stores_ && !wanted_arrays(delivery.header).empty()) return std::nullopt;
  const files::Rows share = share_of(delivery.header);
  const Fetch request{options_.stream, next_, share.first, share.end, options_.op};
  std::vector<wire::Table> parts;
  tables_.age();
  for (size_t stager = 0; stager < link_->stagers.size(); ++stager) {
    const bool has_rows = std::max(share.first, notice.first_rows.at(stager)) <
                          std::min(share.end, notice.first_rows.at(stager + 1));
    // A reader with no rows still asks stager 0, to learn the columns.
    if (!has_rows && (share.first < share.end || stager > 0)) continue;
    const Call call(link_->stagers[stager], link_->key, request, fetch_timeout);
    const std::optional<Portion> portion = call.reply();
    if (!portion) return std::nullopt;
    parts.push_back(call.receive_table(portion->schema, portion->rows, tables_));
    delivery.faults.append(portion->faults);
  }
  delivery.data = parts.size() == 1 ? parts[0] : tables_.copy_of(parts.at(0).schema, parts);
  if (!fetch_arrays(delivery)) return std::nullopt;
  delivery.header.began -= link_->clock_offset;
  delivery.header.interval_began -= link_->clock_offset;
  return delivery;
}

std::vector<grid::Array> Subscription::wanted_arrays(const files::StepHeader& header) const {
  std::vector<grid::Array> wanted = header.summary.arrays;
  std::erase_if(wanted, [&names = options_.arrays](const grid::Array& array) {
    return !names || (!names->empty() && std::ranges::count(*names, array.name) == 0);
  });
  return wanted;
}

bool Subscription::fetch_arrays(Delivery& delivery) const {
  for (const grid::Array& array : wanted_arrays(delivery.header)) {
    if (!delivery.data.arrays) delivery.data.arrays = std::make_shared<grid::ArrayWrites>();
    delivery.data.arrays->arrays[array.name].array = array;
    const grid::Slab share = grid::share_of(array, options_.rank, options_.ranks);
    if (volume(share) == 0) continue;
    const grid::Cells cells = delivery.data.arrays->add(array, share);
    fill(cells, array.fill);
    for (const transport::Address& stager : link_->stagers) {
      const Call call(stager, link_->key,
                      FetchCells{options_.stream, next_, array.name, options_.rank, options_.ranks},
                      fetch_timeout);
      const std::optional<uint64_t> size = call.reply();
      if (!size) return false;
      std::string packed(*size, '\0');
      char* next = packed.data();
      call.receive(next, packed.size());
      std::vector<grid::Cells> parts;
      unpack_cells(array, next, parts);
      for (const grid::Cells& part : parts) copy_common(part, cells);
    }
  }
  return true;
}

std::optional<Delivery> Subscription::read_file(uint64_t step) {
  const std::optional<wire::Location> location = catalogue_.find(options_.stream, step);
  if (const files::StepSummary* summary =
          location || !run_stores_ || superseded_.contains(step) ? nullptr : find_journalled(step))
    return Delivery{.header = {*summary,
                               {.timestep = summary->timestep, .time = summary->time},
                               {summary->version}},
                    .data = wire::Table(),
                    .is_from_file = true};
  if (superseded_.contains(step) || !location) {
    missed_ += run_stores_ || options_.latest ? 0 : 1;
    next_ = step + 1;
    return std::nullopt;
  }
  Delivery delivery{.is_from_file = true};
  files::StepHeader& header = delivery.header;
  try {
    header = files::read_step_header(*location, options_.stream, step, [](const std::string& name) {
      return name.starts_with("pieces/") || name == "index/checksums";
    });
    delivery.data = files::read_step_rows(*location, header, {share_of(header)});
    for (const grid::Array& array : wanted_arrays(header)) {
      if (!delivery.data.arrays) delivery.data.arrays = std::make_shared<grid::ArrayWrites>();
      files::read_array_share(*location, step, array, options_.rank, options_.ranks,
                              *delivery.data.arrays);
    }
  } catch (const Error&) {
    if (count_removed(step, step + 1) == 0) throw;
    next_ = step + 1;
    return std::nullopt;
  }
  if (link_ && header.began != 0) {
    header.began -= link_->clock_offset;
    header.interval_began -= link_->clock_offset;
  }
  if (options_.op.is_empty() || header.schema.empty()) return delivery;
  if (!kernels_) kernels_ = std::make_unique<KernelCache>();
  jit::Progress progress;
  delivery.data.tables = {
      ReaderFilter(options_.op, header, *kernels_).apply(delivery.data.records(), progress)};
  delivery.faults = progress.faults;
  return delivery;
}

std::optional<Delivery> Subscription::look_at_files() {
  // The `live` directory exists from before the contact file is written until after the last step,
  // so a run that has a journal and lacks that directory has ended.
  const bool has_begun =
      std::filesystem::exists(run_.journal()) && files::is_journal(run_.journal());
  const bool is_over = has_begun && !std::filesystem::exists(run_.live());
  std::set<uint64_t> steps;
  if (!last_files_ || !is_over) {
    wire::ByStep<wire::Location> paths = catalogue_.steps();
    files::JournalContents journal = files::read_journal(run_.journal());
    std::vector<std::string> streams;
    streams.reserve(journal.histories.size());
    for (const auto& [stream, history] : journal.histories) streams.push_back(stream);
    choose_stream(streams);
    if (is_over && !streams.empty() && !paths.contains(stream()) &&
        !journal.histories.contains(stream()) && !journal.steps.contains(stream())) {
      throw UsageError(fmt::format("the run has no stream '{}'. {}", stream(),
                                   wire::suggest(stream(), streams)));
    }
    superseded_ = journal.superseded[stream()];
    for (const auto& [step, path] : paths[stream()]) steps.insert(step);
    for (const auto& [step, summary] : journal.steps[stream()]) {
      if (summary.only_journalled) steps.insert(step);
      if (!summary.only_streamed || !is_over) continue;
      steps.insert(step);
      run_stores_ = false;
    }
    if (is_over) last_files_ = steps;
  }
  const std::set<uint64_t>& known = is_over ? *last_files_ : steps;
  if (wants_latest() && !known.empty()) next_ = std::max(next_, *known.rbegin());
  for (auto step = known.lower_bound(next_); step != known.end(); ++step) {
    if (std::optional<Delivery> delivery = read_file(*step)) return delivery;
  }
  has_ended_ = is_over;
  if (is_over || posix::steady_time() - last_heard_ < options_.timeout) return std::nullopt;
  if (!has_begun)
    throw UsageError(
        fmt::format("no run has started at {} within {:g} s", options_.out, options_.timeout));
  throw Error(
      fmt::format("the run at {} has not ended, but its stagers have not answered for {:g} s",
                  options_.out, options_.timeout));
}

}  // namespace jitstager::stager
