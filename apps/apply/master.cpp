// The master of `apply`: it finds the frames, hands them out as workers come free, and owns the
// run's directory. The stored steps are the checkpoint, so a job that is run again does only what
// is missing.
#include <fmt/format.h>

#include <deque>

#include "apps/apply/job.hpp"
#include "apps/tools/input/fit_search.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/run/recover.hpp"

namespace jitstager::apps {
namespace {

using StepName = std::pair<std::string, uint64_t>;

StepName name_of(const Task& task) { return {task.input.stream, task.step}; }

/// The work that is left, in the input's order.
class WorkQueue {
 public:
  WorkQueue(const stager::Launch& launch, stager::KernelCache& kernels)
      : launch_(launch),
        job_(launch.application),
        kernels_(kernels),
        input_(job_.input_options(), 1) {
    next_ = input_.next();
    if (!next_) throw Error(job_.inputs[0] + " holds no whole frame among those chosen");
    refuse_misfits(job_.input_options(), /*expects_mismatches=*/false, launch, *next_, kernels);
    run_state_ = claim_run(launch, kernels);
    if (launch.existing != stager::Launch::Existing::append)
      std::filesystem::remove_all(pieces_directory(launch));
    const files::JournalContents journal = files::read_journal(run_state_->directory().journal());
    for (const auto& [stream, steps] : run_state_->stored_steps()) {
      for (const auto& [step, location] : steps) done_.emplace(stream, step);
    }
    for (const auto& [stream, steps] : journal.steps) {
      for (const auto& [step, summary] : steps) {
        if (summary.only_journalled) done_.emplace(stream, step);
      }
    }
    for (const auto& [stream, gaps] : journal.gaps) {
      for (const auto& [step, gap] : gaps) done_.emplace(stream, step);
    }
  }

  stager::RunState& run_state() { return *run_state_; }
  size_t size() const { return tasks_.size(); }
  bool has_read_all() const { return has_read_all_; }

  /// Reads the next frame's header, and queues its tasks.
  void read_on() {
    // Set first, so that reading stops if bad data throws. The earlier frames are still processed.
    has_read_all_ = true;
    const std::optional<files::InputStep> step =
        next_ ? std::exchange(next_, std::nullopt) : input_.next();
    const uint64_t frame = frames_++;
    const bool is_whole = step && (!step->may_be_cut || step->load());
    has_read_all_ = !step;
    if (is_whole) add({frame, *step, steps_[step->stream]++});
  }

  Task take() {
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  void note_done(Task task) {
    if (!task.piece || --pieces_left_[name_of(task)] > 0) return;
    pieces_left_.erase(name_of(task));
    task.piece.reset();
    tasks_.push_front(std::move(task));
  }

 private:
  void add(Task task) {
    if (done_.contains(name_of(task))) return;
    task.version = version_at(run_state_->history(task.input.stream), task.step);
    const auto compilation = task.version.op.source.empty()
                                 ? std::make_shared<jit::Compilation>()
                                 : kernels_.compile({.op = task.version.op, .guess_columns = true});
    const jit::FeatureUses& needs = compilation->needs;
    task.needs_feature_set = needs.steers_parameters || !needs.id_column.empty() ||
                             (needs.needs_feature_set() && !launch_.taps.same_step);
    if (task.input.address && !needs.needs_feature_set() && !compilation->has_batch)
      task.pieces =
          std::max<uint64_t>((task.input.rows + job_.piece_rows - 1) / job_.piece_rows, 1);
    for (uint32_t piece = 0; task.pieces > 1 && piece < task.pieces; ++piece) {
      if (std::filesystem::exists(piece_file(launch_, task, piece))) continue;
      tasks_.emplace_back(task).piece = piece;
      ++pieces_left_[name_of(task)];
    }
    if (!pieces_left_.contains(name_of(task))) tasks_.push_back(std::move(task));
  }

  const stager::Launch& launch_;
  const Job job_;
  stager::KernelCache& kernels_;
  Input input_;
  std::unique_ptr<stager::RunState> run_state_;
  std::optional<files::InputStep> next_;
  uint64_t frames_ = 0;
  bool has_read_all_ = false;
  std::map<std::string, uint64_t> steps_;
  std::set<StepName> done_;
  std::deque<Task> tasks_;
  std::map<StepName, uint32_t> pieces_left_;
};

/// Answers the workers' requests. If the operator uses features, a step needs those of the step
/// before, so only reading and storing run in parallel.
class Master {
 public:
  Master(const stager::Launch& launch, stager::KernelCache& kernels, stager::StagerGroup& group)
      : launch_(launch), group_(group), workers_left_(group.size() - 1) {
    attempt([&] { queue_.emplace(launch, kernels); });
  }

  int run() {
    while (workers_left_ > 0) {
      const bool reads_on =
          status_ == 0 && !queue_->has_read_all() && queue_->size() < group_.size();
      const auto messages = reads_on ? group_.poll() : group_.await();
      for (const auto& message : messages) {
        std::visit([&](const auto& request) { handle(message.from, request); },
                   wire::from_message<request::Any>(message.bytes));
      }
      attempt([this] { send_feature_sets(); });
      assign_tasks();
      if (!reads_on) continue;
      bad_input_ = std::max(bad_input_, exit_status_of([this] {
                              queue_->read_on();
                              return 0;
                            }));
      assign_tasks();
    }
    if (status_ != 0 || bad_input_ != 0) return std::max(status_, bad_input_);
    std::filesystem::remove_all(pieces_directory(launch_));
    return queue_->run_state().exit_status();
  }

 private:
  void attempt(const std::function<void()>& work) {
    status_ = std::max(status_, exit_status_of([&work] {
                         work();
                         return 0;
                       }));
  }

  void answer(uint32_t worker, const Json& reply) {
    group_.send(stager::StagerGroup::Kind::protocol, worker, to_binary(Json::array({reply})));
  }

  void tell_to_stop(uint32_t worker) {
    group_.send(stager::StagerGroup::Kind::protocol, worker, to_binary(Json::array()));
  }

  /// Answers with what `work` returns. If it throws, the job has failed.
  void answer_with(uint32_t worker, const std::function<Json(stager::RunState&)>& work) {
    std::optional<Json> reply;
    attempt([&] { reply.emplace(work(queue_->run_state())); });
    if (!reply) return tell_to_stop(worker);
    answer(worker, *reply);
  }

  void handle(uint32_t worker, const request::Features& /*request*/) { waiting_.insert(worker); }

  void handle(uint32_t worker, const request::ShareFeatures& request) {
    answer_with(worker, [&](stager::RunState& /*run*/) {
      features::FeaturesPointer& known = known_[running_.at(worker).input.stream];
      known = std::make_shared<features::PreparedFeatures>(request.for_next_step, known);
      return Json();
    });
  }

  void handle(uint32_t worker, const request::Validate& request) {
    answer_with(worker, [&](stager::RunState& run) {
      return Json(run.validate(request.metadata, request.step_features));
    });
  }

  void handle(uint32_t worker, const request::ClaimRoom& request) {
    answer_with(worker, [&](stager::RunState& run) { return Json(run.claim_room(request.bytes)); });
  }

  void handle(uint32_t worker, const request::NoteStored& request) {
    answer_with(worker, [&](stager::RunState& run) {
      run.note_stored(request.summary);
      return Json();
    });
  }

  void handle(uint32_t worker, const request::NextTask& request) {
    if (request.failure && status_ == 0) print_error(*request.failure);
    if (request.failure) status_ = std::max(status_, 1);
    if (const auto task = running_.extract(worker); task && !request.failure) {
      queue_->note_done(task.mapped());
      progress_.update([&] {
        return fmt::format("step {} of '{}'", task.mapped().step, task.mapped().input.stream);
      });
    }
    idle_.push_back(worker);
  }

  void send_feature_sets() {
    if (status_ != 0) return;
    for (const uint32_t worker : std::set(waiting_)) {
      const Task& task = running_.at(worker);
      features::FeaturesPointer& known = known_[task.input.stream];
      const bool is_oldest = std::ranges::none_of(running_, [&task](const auto& other) {
        return other.second.input.stream == task.input.stream && other.second.step < task.step;
      });
      if (!known || known->feature_set.step != task.step) {
        if (!is_oldest) continue;
        known = std::make_shared<features::PreparedFeatures>(
            queue_->run_state().recall(task.input.stream, task.step));
      }
      waiting_.erase(worker);
      answer(worker, known->feature_set);
    }
  }

  void assign_tasks() {
    if (status_ != 0) {
      for (const uint32_t worker : std::exchange(waiting_, {})) tell_to_stop(worker);
    }
    for (; !idle_.empty(); idle_.pop_front()) {
      if (status_ == 0 && queue_->size() > 0) {
        answer(idle_.front(), running_[idle_.front()] = queue_->take());
        continue;
      }
      if (status_ == 0 && (!queue_->has_read_all() || !running_.empty())) return;
      tell_to_stop(idle_.front());
      --workers_left_;
    }
  }

  const stager::Launch& launch_;
  stager::StagerGroup& group_;
  uint32_t workers_left_;
  int status_ = 0;
  int bad_input_ = 0;
  std::optional<WorkQueue> queue_;
  std::deque<uint32_t> idle_;
  std::map<uint32_t, Task> running_;
  std::set<uint32_t> waiting_;  ///< The workers that wait for a feature set.
  std::map<std::string, features::FeaturesPointer> known_;
  ProgressLine progress_;
};

}  // namespace

int be_master(const stager::Launch& launch, stager::KernelCache& kernels,
              stager::StagerGroup& group) {
  return Master(launch, kernels, group).run();
}

}  // namespace jitstager::apps
