// The names of things inside a run's output directory, OUT.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "formats/posix/file.hpp"
#include "formats/wire/messages/messages.hpp"

namespace jitstager::wire {

/// Files by stream and step.
template <class Files>
using ByStep = std::map<std::string, std::map<uint64_t, Files>>;

/// Returns the step after the last in a map that is keyed by step, or 0 if it is empty.
template <class Steps>
uint64_t after_last(const Steps& steps) {
  return steps.empty() ? 0 : steps.rbegin()->first + 1;
}

class RunDirectory {
 public:
  explicit RunDirectory(const Path& root)
      : root_((std::filesystem::weakly_canonical(std::filesystem::absolute(root)) / "")
                  .parent_path()) {}

  const Path& root() const { return root_; }
  Path journal() const { return root_ / "journal"; }
  /// See files/side_file.hpp. A stream's side files lie in a folder of their own.
  Path side_files() const { return root_ / "side"; }
  Path side_file(const std::string& stream, uint64_t step) const {
    return side_files() / stream / std::to_string(step);
  }
  /// What the --on-alert command has printed.
  Path alert_output() const { return root_ / "on-alert.log"; }
  /// This directory holds what matters only while the run is live, such as unfinished step files.
  Path live() const { return root_ / ".live"; }
  Path step_file(const std::string& stream, uint64_t step) const;
  Path unfinished_step_file(const std::string& stream, uint64_t step) const;
  ByStep<Path> step_files() const;
  /// The spill directory that a launch's --spill-dir, possibly empty, stands for.
  Path spill(const std::string& chosen) const {
    return chosen.empty() ? root_ / "spill" : Path(chosen);
  }

  /// Runs may share a --spill-dir, so each has a directory of its own in it.
  Path own_spill_directory(const Path& shared) const;

  void write_contact(const Contact& contact) const;
  /// Returns nullopt if no run is live here.
  std::optional<Contact> read_contact() const;
  void remove_contact() const;

 private:
  Path contact() const { return live() / "contact"; }

  Path root_;
};

/// Each rank spills into a directory of its own, so that it can list its files cheaply. The tap's
/// id is in the name, so that simulations which use the same step numbers keep apart.
Path spill_file(const Path& spill, const std::string& stream, uint32_t rank, uint64_t step,
                uint64_t tap = 0);
/// Returns one rank's spill files, by step.
std::multimap<uint64_t, Path> spill_files_of(const Path& spill, const std::string& stream,
                                             uint32_t rank);
/// Returns all spill files, by stream, step and rank.
ByStep<std::multimap<uint32_t, Path>> spill_files(const Path& spill);
/// Before format version 4, a spill file was renamed when a later simulation needed its name.
std::vector<Path> displaced_spill_files(const Path& spill);
/// Removes the half-written files of taps that have ended, and the directories that are then empty.
void tidy_spill_directory(const Path& spill);

}  // namespace jitstager::wire
