// Runs a few large jobs side by side.
#pragma once

#include <cstddef>
#include <future>
#include <vector>

namespace jitstager::posix {

/// Calls job(0) to job(count - 1), each on a thread of its own. If several throw, the exception of
/// the lowest-numbered job is passed on.
template <class Job>
void in_parallel(size_t count, const Job& job) {
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < count; ++i) others.push_back(std::async(std::launch::async, job, i));
  if (count > 0) job(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace jitstager::posix
