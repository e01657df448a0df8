// Runs a few large jobs side by side.
#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <thread>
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

/// Calls copy(offset, count) for shares of `size` bytes. One core cannot use all the bandwidth of
/// memory, so a large copy is shared among a few threads.
template <class Copy>
void copy_in_shares(size_t size, const Copy& copy) {
  constexpr size_t least_share = size_t{512} << 10;
  static const size_t most_threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  const size_t shares = std::clamp<size_t>(size / least_share, 1, most_threads);
  in_parallel(shares, [&](size_t share) {
    const size_t offset = size * share / shares;
    copy(offset, size * (share + 1) / shares - offset);
  });
}

}  // namespace jitstager::posix
