#include "formats/wire/run/catalogue.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include "formats/wire/data/text.hpp"

namespace jitstager::wire {

Catalogue::Catalogue(RunDirectory run, bool searches) : run_(std::move(run)) {
  if (!searches || !std::filesystem::exists(pack_of(run_))) return;
  read_index();
  const posix::File pack(pack_of(run_), O_RDONLY);
  for (const auto& [first, end] : holes()) {
    for (const Span& span : find_spans(pack, first, end)) add(unindexed_.emplace_back(span));
  }
}

std::string Catalogue::line_for(const Span& span) {
  const std::string words =
      fmt::format("{} {} {} {}", span.stream, span.step, span.offset, span.size);
  return fmt::format("{} {:08x}", words, XXH32(words.data(), words.size(), 0));
}

void Catalogue::add(const Span& span) {
  offsets_[span.stream][span.step] = span.offset;
  ends_[span.offset] = span.offset + span.size;
}

void Catalogue::read_index() {
  std::error_code absent;
  const uint64_t size = std::filesystem::file_size(pack_index_of(run_), absent);
  if (absent || size <= index_read_) return;
  std::string text(size - index_read_, '\0');
  posix::File(pack_index_of(run_), O_RDONLY).read_at(index_read_, text.data(), text.size());
  text.resize(text.rfind('\n') + 1);
  index_read_ += text.size();
  for (const std::string& line : split(text, '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    const auto number = [&words](size_t w) { return to_number<uint64_t>(words[w]).value_or(0); };
    if (words.size() != 5) continue;
    if (const Span span{words[0], number(1), number(2), number(3)}; line_for(span) == line)
      add(span);
  }
}

std::optional<Location> Catalogue::find(const std::string& stream, uint64_t step) {
  std::error_code unknown;
  if (const Path path = run_.step_file(stream, step); std::filesystem::exists(path, unknown))
    return Location{path};
  if (!offsets_[stream].contains(step)) read_index();
  if (!offsets_[stream].contains(step)) return std::nullopt;
  return Location{pack_of(run_), offsets_[stream][step]};
}

ByStep<Location> Catalogue::steps() {
  read_index();
  ByStep<Location> all;
  for (const auto& [stream, offsets] : offsets_) {
    for (const auto& [step, offset] : offsets) all[stream][step] = {pack_of(run_), offset};
  }
  for (const auto& [stream, paths] : run_.step_files()) {
    for (const auto& [step, path] : paths) all[stream][step] = {path};
  }
  return all;
}

std::vector<std::pair<uint64_t, uint64_t>> Catalogue::holes() const {
  std::vector<std::pair<uint64_t, uint64_t>> found;
  uint64_t covered = 0;
  for (const auto& [offset, end] : ends_) {
    if (offset > covered) found.emplace_back(covered, offset);
    covered = std::max(covered, end);
  }
  found.emplace_back(covered, UINT64_MAX);
  return found;
}

}  // namespace jitstager::wire
