// A worker of `apply`: it loads, cooks, transforms and stores a frame as the stagers would.
#include <fmt/format.h>

#include "apps/apply/job.hpp"
#include "formats/files/shared_file.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "stager/features/whole_step.hpp"
#include "stager/store/storer.hpp"

namespace jitstager::apps {
namespace {

using Kind = wire::Section::Kind;

class Worker : public stager::Registry {
 public:
  Worker(const stager::Launch& launch, stager::KernelCache& kernels, stager::StagerGroup& group)
      : launch_(launch), job_(launch.application), kernels_(kernels), group_(group) {}

  void run() {
    std::optional<std::string> failure;
    while (const auto task = ask(request::NextTask{std::exchange(failure, std::nullopt)})) {
      try {
        work_on(*task);
      } catch (const std::exception& error) {
        failure = error.what();
      }
    }
  }

  std::optional<files::StepHeader> validate(const stager::StepMetadata& metadata,
                                            const stager::StepFeatures& step_features) override {
    return ask_or_throw(request::Validate{metadata, step_features});
  }
  uint64_t claim_room(uint64_t bytes) override {
    if (!launch_.spans_hosts) return ask_or_throw(request::ClaimRoom{bytes});
    // The step gets whole pages, since another host may write the steps beside it.
    constexpr uint64_t page = files::shared_page_size;
    return posix::round_up(ask_or_throw(request::ClaimRoom{posix::round_up(bytes, page) + page}),
                           page);
  }
  void note_stored(const files::StepSummary& summary) override {
    ask_or_throw(request::NoteStored{summary});
  }

 private:
  /// Returns nothing if the master tells the worker to stop.
  template <class Request>
  std::optional<typename Request::Reply> ask(const Request& request) {
    group_.send(stager::StagerGroup::Kind::protocol, 0, wire::to_message(request));
    const Json answer = from_binary(group_.await().front().bytes);
    if (answer.empty()) return std::nullopt;
    return std::make_optional(answer[0].get<typename Request::Reply>());
  }

  template <class Request>
  Request::Reply ask_or_throw(const Request& request) {
    auto reply = ask(request);
    if (!reply) throw Error("the job has failed");
    return std::move(*reply);
  }

  void work_on(const Task& task) {
    const double began = posix::wall_time();
    if (task.piece) return cook_piece(task);
    const std::vector<wire::Block> blocks =
        task.pieces > 1 ? read_pieces(task) : std::vector{raw_block(task, load(task))};
    const double loaded = posix::wall_time();
    const auto known = std::make_shared<features::PreparedFeatures>(
        task.needs_feature_set ? ask_or_throw(request::Features())
                               : features::FeatureSet{.step = task.step});
    stager::CookedStep step = cook_step(blocks, task.version, known, launch_, kernels_);
    if (task.needs_feature_set)
      ask_or_throw(request::ShareFeatures{step.step_features.feature_set});

    step.step_features.is_quiet = step.step_features.trigger.may_be_quiet;
    stager::StepMetadata& metadata = step.metadata;
    const bool has_origin = job_.is_post && task.input.began != 0;
    metadata.summary.placement = "post";
    metadata.summary.transport = "file";
    if (task.pieces > 1)
      metadata.summary.bytes_moved = task.input.rows * record_width(task.input.schema);
    metadata.began = has_origin ? task.input.began : began;
    metadata.interval_began = has_origin ? task.input.interval_began : began;
    metadata.timing = {.queued = began - metadata.began,
                       .pulled = loaded - began,
                       .processed = metadata.ready - loaded};
    // The Storer opens the run's directory, so it is made only after the master has claimed that.
    if (!storer_) storer_.emplace(launch_, kernels_, this);
    stager::Communicator alone;
    storer_->store(alone, {step.data},
                   {metadata, step.step_features, {0, metadata.summary.records_out}});
    for (uint32_t piece = 0; task.pieces > 1 && piece < task.pieces; ++piece) {
      std::filesystem::remove(piece_file(launch_, task, piece));
      std::filesystem::remove(checksum_file(task, piece));
    }
  }

  /// Frames come in order, so input that has no addresses is read through once.
  files::StepData load(const Task& task) {
    if (task.input.address) return files::load_rows(task.input, 0, task.input.rows);
    if (!input_) input_.emplace(job_.input_options(), 1, true);
    std::optional<files::InputStep> step;
    for (; frames_read_ <= task.frame; ++frames_read_) step = input_->next();
    const std::optional<files::StepData> data = step ? step->load() : std::nullopt;
    if (!data || step->rows != task.input.rows)
      throw Error("the input has changed while it was being read");
    return *data;
  }

  static wire::Block raw_block(const Task& task, const files::StepData& data) {
    return stager::raw_block({.stream = task.input.stream,
                              .rank = task.piece.value_or(0),
                              .ranks = task.pieces,
                              .step = task.step,
                              .info = task.input.info},
                             data);
  }

  Path checksum_file(const Task& task, uint32_t piece) const {
    return piece_file(launch_, task, piece).replace_extension("checksums");
  }

  /// Cooks one piece into a spill file, as a tap would. The piece stays raw if the operator does
  /// not fit.
  void cook_piece(const Task& task) {
    const uint64_t first = *task.piece * job_.piece_rows;
    const wire::Table raw =
        files::load_rows(task.input, first, std::min(first + job_.piece_rows, task.input.rows));
    wire::Block block = raw_block(task, raw);
    const stager::CookedBlock cooked =
        cook(block, task.version, nullptr, launch_, kernels_).value();
    if (const stager::StepMetadata& metadata = cooked.metadata; metadata.summary.mismatch.empty()) {
      wire::Frame& frame = block.frame;
      block.tables = {cooked.data.records(metadata.schema)};
      frame.sections = {{Kind::cooked_records,
                         metadata.schema,
                         metadata.summary.records_out,
                         std::vector<uint64_t>(metadata.schema.size()),
                         {},
                         raw.rows,
                         metadata.summary.faults}};
      frame.version = task.version.number;
      frame.parameters = metadata.summary.parameters;
      frame.input = raw.schema;
      if (metadata.feature_summary) frame.summary = to_binary(*metadata.feature_summary);
      std::tie(frame.kernel, frame.kernel_source) = *metadata.kernels.begin();
    }
    const Path path = piece_file(launch_, task, *task.piece);
    std::filesystem::create_directories(path.parent_path());
    if (task.input.address->marks.empty()) {
      std::vector<files::Checksum> checksums(raw.schema.size());
      for (size_t c = 0; c < checksums.size(); ++c) checksums[c] = files::Checksum::of(raw, c);
      posix::publish_file(checksum_file(task, *task.piece), {to_binary(checksums)},
                          posix::Durability::synced);
    }
    wire::write_spill_file(path, block);
  }

  std::vector<wire::Block> read_pieces(const Task& task) const {
    std::vector<wire::Block> blocks(task.pieces);
    for (uint32_t piece = 0; piece < task.pieces; ++piece)
      blocks[piece] = wire::read_spill_file(piece_file(launch_, task, piece));
    if (task.input.address->marks.empty()) check_stored_input(task);
    return blocks;
  }

  /// Checks the input step's checksums. They cover the whole step, so the pieces' are joined first.
  void check_stored_input(const Task& task) const {
    const files::FrameAddress& address = *task.input.address;
    const files::StepHeader header = files::read_step_header(
        {address.path, address.offset}, task.input.stream, task.input.index, files::no_datasets);
    const std::vector<size_t> given = files::given_columns(header.schema);
    std::vector<files::Checksum> joined(given.size());
    for (uint32_t piece = 0; piece < task.pieces; ++piece) {
      const std::vector<files::Checksum> own =
          from_binary(posix::read_file(checksum_file(task, piece)));
      for (size_t c = 0; c < given.size(); ++c) joined[c].append(own.at(c));
    }
    for (size_t c = 0; c < given.size(); ++c) {
      if (joined[c].value == header.checksums[given[c]]) continue;
      throw Error(fmt::format("{} is damaged: {} in step {} does not match its checksum",
                              address.path, header.schema[given[c]].name, task.input.index));
    }
  }

  const stager::Launch& launch_;
  const Job job_;
  stager::KernelCache& kernels_;
  stager::StagerGroup& group_;
  std::optional<stager::Storer> storer_;
  std::optional<Input> input_;
  uint64_t frames_read_ = 0;
};

}  // namespace

int be_worker(const stager::Launch& launch, stager::KernelCache& kernels,
              stager::StagerGroup& group) {
  Worker(launch, kernels, group).run();
  return 0;
}

}  // namespace jitstager::apps
