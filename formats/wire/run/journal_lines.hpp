// Writes and reads the lines of a run's journal, without interpreting the entries. Taps use it too.
#pragma once

#include <functional>

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::wire {

/// Returns the line for an entry, without its newline.
std::string journal_line(const std::string& kind, const Json& entry);

/// Gives `take` each entry, or only those of one kind. Returns how many lines are damaged. A
/// missing journal counts as empty. Reading starts at the offset `*place`, which is then moved past
/// the complete lines.
size_t read_journal_lines(
    const Path& path, const std::function<void(const std::string& kind, const Json& entry)>& take,
    std::string_view only_kind = "", uint64_t* place = nullptr);

}  // namespace jitstager::wire
