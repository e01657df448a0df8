// Writes to one file from several hosts. NFS writes whole pages back, so of two hosts that change
// one page, either may undo the other's change. Each host therefore writes only the pages that are
// all its own, and hands the ends of its ranges to one process, which writes them.
#pragma once

#include <string>
#include <vector>

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::files {

struct Fragment {
  uint64_t offset = 0;
  std::string bytes;
};

JITSTAGER_DECLARE_JSON(Fragment);

/// The largest page of the usual processors, as hosts may differ.
constexpr uint64_t shared_page_size = 64 << 10;

/// The part of a range that its writer may write itself.
struct OwnPages {
  uint64_t offset = 0;
  uint64_t size = 0;
  std::vector<std::string_view> pieces;
};

/// `pieces` lie one after the other from `offset` on. Unless `ends` is null, the bytes that share a
/// page with anything outside that range are copied there. The rest is returned.
OwnPages set_ends_aside(uint64_t offset, const std::vector<std::string_view>& pieces,
                        std::vector<Fragment>* ends);

/// Writes what set_ends_aside() leaves of a range.
void write_range(const posix::File& file, uint64_t offset,
                 const std::vector<std::string_view>& pieces, std::vector<Fragment>* ends);

/// Writes and syncs what other hosts have set aside.
void write_ends(const posix::File& file, const std::vector<Fragment>& ends);

}  // namespace jitstager::files
