// Takes a cooked step the rest of the way, on all stagers at once: review, transform, show to
// subscribers, write and commit. `recover` does the same as a team of one.
#pragma once

#include "formats/wire/data/table_pool.hpp"
#include "stager/compactor/queue.hpp"
#include "stager/store/registry.hpp"
#include "stager/store/step_sink.hpp"
#include "stager/transform/communicator.hpp"

namespace jitstager::stager {

/// What stager 0 knows of a step.
struct StoreRequest {
  StepMetadata metadata;
  StepFeatures step_features;
  std::vector<uint64_t> first_rows;  ///< Of each stager, and then the end.
  /// Set if the file was laid out ahead of the pulls, and blocks have been written as they came.
  std::optional<Reservation> early;
  bool is_watched = false;  ///< Subscribers want it.
};

/// What one stager has of a step, and has yet to write.
struct LocalData {
  std::vector<wire::Table> tables;
  std::shared_ptr<const QueuedWrites> writes;                 ///< Null for none.
  std::function<uint64_t()> bytes_stolen = [] { return 0; };  ///< Since it was last asked.
  bool is_borrowed = false;  ///< They lie in taps' buffers, which are used again after the step.
  bool has_written = false;
  /// Of that writing, which the storer's own thread did.
  std::shared_ptr<const std::exception_ptr> write_failure;
};

/// One thread uses it.
class Storer {
 public:
  /// It may keep the product, whose values nothing changes again.
  using Show = std::function<void(const OutputStep&)>;

  /// Only a team's leader has the registry. The run must have its owner already.
  Storer(const Launch& launch, KernelCache& kernels, Registry* registry, Show show = {});

  StepSink& sink() { return *sink_; }

  /// Only the leader gives a charge, and gets the summaries: none if the step has become a gap, and
  /// otherwise those of the streams that it yields, with its own last.
  std::vector<files::StepSummary> store(Communicator& communicator, const LocalData& local_data,
                                        const StoreRequest& request);

 private:
  /// Leaves the records as they are if the transforms refuse them.
  void transform_step(Communicator& communicator, const wire::Schema& input,
                      std::vector<OutputStep>& output_steps);
  void write_arrays(Communicator& communicator, const LocalData& local_data,
                    const Reservation& reservation, files::StepHeader& header) const;
  /// Returns the leader's summaries. If it fails, whatever is not committed is undone everywhere.
  std::vector<files::StepSummary> write_and_commit(Communicator& communicator,
                                                   std::vector<OutputStep>& output_steps,
                                                   const LocalData& local_data,
                                                   const StoreRequest& request);
  /// The leader gets all stagers' receipts for each product.
  std::vector<WriteResult> write(Communicator& communicator, std::vector<OutputStep>& output_steps,
                                 const std::vector<Reservation>& reservations,
                                 const LocalData& local_data, double& cpu);

  const Launch& launch_;
  KernelCache& kernels_;
  Registry* registry_;
  posix::File directory_;
  Show show_;
  wire::TablePool shown_;
  std::unique_ptr<StepSink> sink_;
  double cpu_reported_;
};

}  // namespace jitstager::stager
