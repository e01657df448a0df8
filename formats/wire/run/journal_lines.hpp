// The lines of a run's journal, apart from what they say. Taps read them too.
#pragma once

#include <functional>

#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::wire {

/// Without its newline.
std::string journal_line(const std::string& kind, const Json& entry);

/// Gives `take` each entry, or only those of one kind. Returns how many lines are damaged. A
/// journal that is not there has none. It starts at `*place`, which it moves past the whole lines.
size_t read_journal_lines(
    const Path& path, const std::function<void(const std::string& kind, const Json& entry)>& take,
    std::string_view only_kind = "", uint64_t* place = nullptr);

}  // namespace jitstager::wire
