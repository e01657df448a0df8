#include "stager/run/run_lock.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "formats/files/journal.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"

namespace jitstager::stager {
namespace {

namespace fs = std::filesystem;

constexpr double writer_patience = 10;

bool holds_data(const wire::RunDirectory& run) {
  return std::ranges::any_of(posix::list_directory(run.root()), [&run](const Path& entry) {
    if (entry == run.journal()) {
      const files::JournalContents journal = files::read_journal(entry);
      return !journal.gaps.empty() || !journal.steps.empty();
    }
    return entry != run.live();
  });
}

}  // namespace

void require_own_steps(const wire::RunDirectory& run) {
  files::JournalContents journal = files::read_journal(run.journal());
  for (const auto& [stream, steps] : run.step_files()) {
    for (const auto& [step, path] : steps) {
      try {
        if (!journal.steps[stream].contains(step))
          files::read_step_header({path}, stream, step, files::no_datasets);
      } catch (const Error&) {
        throw UsageError(path.string() +
                         " is named like a step, but is none of this run's; move it away first");
      }
    }
  }
}

void wait_for_writers(const Path& out) {
  const Path journal = wire::RunDirectory(out).journal();
  const double deadline = posix::steady_time() + writer_patience;
  while (posix::is_locked(journal, files::Journal::writers_lock)) {
    if (posix::steady_time() > deadline)
      throw UsageError("processes of another run are still writing in " + out.string());
    ::usleep(20000);
  }
}

void check_directory(const Launch& launch) {
  const wire::RunDirectory run(launch.out);
  Path existing = run.root();
  while (!fs::exists(existing)) existing = existing.parent_path();
  if (!fs::is_directory(existing)) throw UsageError(existing.string() + " is not a directory");
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    throw UsageError("cannot write in " + existing.string() + ": " + std::strerror(errno));
  }
  if (fs::exists(run.journal()) && fs::file_size(run.journal()) > 0 &&
      !files::is_journal(run.journal())) {
    throw UsageError(run.journal().string() + " exists, and is not the journal of a run");
  }
  if (launch.existing == Launch::Existing::refuse && holds_data(run)) {
    throw UsageError(
        fmt::format("{} already holds data; give {}--overwrite to replace the run in it",
                    launch.out, launch.application.is_null() ? "--append to add to it, or " : ""));
  }
}

}  // namespace jitstager::stager
