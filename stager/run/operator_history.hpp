// The numbered versions of each stream's operator, across a run's launches. It is pure: RunState
// journals what it reports.
#pragma once

#include <functional>

#include "stager/control/launch.hpp"

namespace jitstager::stager {

/// The versions that a change makes, by stream, with their first steps.
struct Booking {
  std::map<std::string, wire::Version> versions;
  std::string warnings;
};

/// The stream "" stands for those that have yet to open.
class OperatorHistory {
 public:
  /// Called for each version that follows from the launch, rather than from a client's change.
  using Record = std::function<void(const std::string& stream, const wire::Version& version)>;
  using NextStep = std::function<uint64_t(const std::string& stream)>;

  /// `launch` is the one in force, and must outlive this.
  OperatorHistory(const Launch& launch, Record record)
      : launch_(launch), record_(std::move(record)) {}

  /// Replaces all by the histories that earlier launches have left.
  void load(const std::map<std::string, wire::History>& past) { inherited_ = histories_ = past; }
  /// Gives a new version to each stream for which the launch names another operator than
  /// `previous`.
  void begin_launch(const Launch& previous, const NextStep& next_step);

  bool contains(const std::string& stream) const { return histories_.contains(stream); }
  std::vector<std::string> streams() const;
  /// A stream gets its history when it is first asked about.
  const wire::History& of(const std::string& stream);

  /// Works out where a change's versions start, and changes nothing. `earliest` gives a stream's
  /// first step that no tap has begun. Throws UsageError if `at_step` is before that.
  Booking plan(std::map<std::string, wire::Version> versions, std::optional<uint64_t> at_step,
               const NextStep& earliest);
  void add(const std::string& stream, const wire::Version& version) {
    add_version(histories_[stream], version);
  }
  /// The version that a step has been cooked with. If that has awaited the step's timestep, it is
  /// recorded as beginning here.
  wire::Version note_cooked(const std::string& stream, uint64_t step, int64_t timestep,
                            uint32_t number);

  /// For taps that come back from an earlier launch. They have gone on cooking with its operators,
  /// so those replace any that were added since. Returns warnings that say so.
  std::vector<std::string> reinstate(const std::string& stream);

 private:
  void record(const std::string& stream, const wire::Version& version);

  const Launch& launch_;
  Record record_;
  std::map<std::string, wire::History> histories_;
  /// The versions of earlier launches. Those that were booked by timestep may have begun since.
  std::map<std::string, wire::History> inherited_;
};

}  // namespace jitstager::stager
