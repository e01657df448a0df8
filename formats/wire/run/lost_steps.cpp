#include "formats/wire/run/lost_steps.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/wire/data/text.hpp"

namespace jitstager::wire {
namespace {

/// It bounds the work that one file's name can ask of a reader.
constexpr uint64_t longest_series = 100000;

}  // namespace

int64_t LostSteps::timestep(uint64_t index) const {
  return static_cast<int64_t>(first_timestep + index * interval);
}

Path LostSteps::path(const RunDirectory& run) const {
  return run.root() / fmt::format("{}.{}.{}.{}.{}.{}.{}.lost", stream, first_step, count,
                                  first_timestep, interval, tap, first_local_step);
}

void LostSteps::add(const RunDirectory& run, uint64_t step, uint64_t local_step, int64_t timestep) {
  const Path shorter = path(run);
  if (count == 1) interval = static_cast<int64_t>(static_cast<uint64_t>(timestep) - first_timestep);
  const bool continues = count > 0 && count < longest_series && step == first_step + count &&
                         local_step == first_local_step + count &&
                         timestep == this->timestep(count);
  if (!continues) *this = {stream, step, 0, timestep, 0, tap, local_step};
  ++count;
  const bool is_recorded = ::mknod(path(run).c_str(), S_IFREG | 0666, 0) == 0 || errno == EEXIST;
  if (continues && is_recorded) ::unlink(shorter.c_str());
}

std::vector<LostSteps> LostSteps::find(const RunDirectory& run) {
  std::vector<LostSteps> found;
  for (const Path& path : posix::list_directory(run.root())) {
    if (path.extension() != ".lost") continue;
    const std::vector<std::string> words = split(path.stem().string(), '.');
    if (words.size() != 7) continue;
    const LostSteps steps{words[0],
                          to_number<uint64_t>(words[1]).value_or(0),
                          to_number<uint64_t>(words[2]).value_or(0),
                          to_number<int64_t>(words[3]).value_or(0),
                          to_number<int64_t>(words[4]).value_or(0),
                          to_number<uint64_t>(words[5]).value_or(0),
                          to_number<uint64_t>(words[6]).value_or(0)};
    if (steps.path(run) == path && steps.count <= longest_series) found.push_back(steps);
  }
  return found;
}

}  // namespace jitstager::wire
