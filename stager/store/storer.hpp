// Stores a cooked step, on all stagers at once: validates it, transforms it, caches it for
// subscribers, writes it and commits it. `recover` and `apply` use it with a Communicator of size
// one.
#pragma once

#include "stager/store/registry.hpp"
#include "stager/store/shared_tables.hpp"
#include "stager/store/step_sink.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// What stager 0 knows of a step.
struct StoreRequest {
  StepMetadata metadata;
  StepFeatures step_features;
  std::vector<uint64_t> first_rows;  ///< Each stager's first row, and then the total.
  /// Set if the file was laid out ahead of the pulls, and blocks have been written as they came.
  std::optional<Reservation> early;
  bool is_watched = false;  ///< Subscribers want it.
};

/// What one stager has of a step, and has yet to write.
struct LocalData {
  files::StepData data;
  std::function<uint64_t()> bytes_stolen = [] { return 0; };  ///< Counts since the last call.
  bool is_borrowed = false;  ///< The tables lie in taps' buffers, which are reused after the step.
  bool has_written = false;  ///< Some blocks were written early, and the file needs a sync.
  /// The error of those early writes, if any. They ran on the storing thread too.
  std::shared_ptr<const std::exception_ptr> write_failure;
};

/// One stager's rows of a step, for subscribers.
struct ShownStep : OutputStep {
  /// Set if the records are one table that lies there, which subscribers on this host can map.
  std::shared_ptr<const transport::BufferMemory> memory;
};

/// Used only by the storing thread.
class Storer {
 public:
  /// Hands a step to subscribers. The callee may keep it, since its values will not change again.
  using Show = std::function<void(ShownStep)>;

  /// `registry` is needed only on stager 0. Some process must hold the run's lock already.
  Storer(const Launch& launch, KernelCache& kernels, Registry* registry, Show show = {});

  StepSink& sink() { return *sink_; }

  /// Collective. Only stager 0's `request` is read, and only stager 0 gets summaries: none if the
  /// step has become a gap, and otherwise that of its bonds, if any, followed by its own.
  std::vector<files::StepSummary> store(Communicator& communicator, const LocalData& local_data,
                                        const StoreRequest& request);

 private:
  /// Leaves the records as they are if the transforms refuse them.
  void transform_step(Communicator& communicator, const wire::Schema& input,
                      std::vector<OutputStep>& output_steps);
  /// Collective. If the step is compressed, it only adds this stager's chunks to `chunks`.
  WriteResult write_arrays(Communicator& communicator, const Reservation& reservation,
                           OutputStep& output_step, std::vector<files::Chunk>& chunks) const;
  /// Collective. Returns the summaries on stager 0. If it fails, every stager undoes whatever is
  /// not committed.
  std::vector<files::StepSummary> write_and_commit(Communicator& communicator,
                                                   std::vector<OutputStep>& output_steps,
                                                   const LocalData& local_data,
                                                   const StoreRequest& request);
  /// Collective. Stager 0 gets all stagers' merged results for each of `output_steps`, and their
  /// total CPU time in `cpu`.
  std::vector<WriteResult> write(Communicator& communicator, std::vector<OutputStep>& output_steps,
                                 const std::vector<Reservation>& reservations,
                                 const LocalData& local_data, double& cpu);

  const Launch& launch_;
  KernelCache& kernels_;
  Registry* registry_;
  posix::File writers_lock_;
  Show show_;
  SharedTables shown_;
  std::unique_ptr<StepSink> sink_;
  double cpu_reported_;
};

}  // namespace jitstager::stager
