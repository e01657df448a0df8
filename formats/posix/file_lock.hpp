// Locks on files that hold across the nodes of a cluster. They are fcntl locks, because GPFS keeps
// those of flock to one node. A lock belongs to the open File, and ends when that is closed or its
// process dies. Each covers one byte, so that a file can carry several that are independent.
#pragma once

#include "formats/posix/file.hpp"

namespace jitstager::posix {

enum class LockKind : uint8_t { shared, exclusive };

/// Lustre, for one, has no locks unless it is mounted with the option `flock`.
enum class LockResult : uint8_t { taken, held_by_another, unsupported };

/// The file must be open for writing to take an exclusive lock, and for reading to share one.
LockResult try_lock(const File& file, LockKind kind, uint64_t byte = 0);

/// Whether some other open File holds a lock on that byte.
bool is_locked(const File& file, uint64_t byte);
/// The same. It is false if the file does not exist.
bool is_locked(const Path& path, uint64_t byte = 0);

/// Whether some process holds the file exclusively with flock, as those that write format 3 and
/// earlier do.
bool is_flocked(const Path& path);

}  // namespace jitstager::posix
