#include "apps/adios2/openpmd_output.hpp"

#include <fmt/format.h>

#include <cstdio>

#include "apps/feeder/tap_calls.hpp"
#include "formats/openpmd/meshes.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::adios {
namespace {

using apps::check_call;
using Puts = std::map<std::string, Variable>;

/// The stream of each species that the program has had, and under "" that of its meshes.
std::map<std::string, std::string>& known_streams(const std::string& prefix) {
  static auto* const by_prefix = new std::map<std::string, std::map<std::string, std::string>>;
  return (*by_prefix)[prefix];
}

std::string stream_of(const std::string& prefix, const std::string& species) {
  std::vector<std::string> taken;
  for (const auto& [name, stream] : known_streams(prefix)) taken.push_back(stream);
  const std::string name = prefix + (species.empty() ? wire::fields_stream : species);
  return known_streams(prefix).try_emplace(species, openpmd::stream_for(name, taken)).first->second;
}

/// Takes the puts of the datasets at or below an entry.
void move_puts(const openpmd::Entry& entry, Puts& from, Puts& into) {
  if (entry.is_dataset) into.insert(from.extract(entry.name));
  for (const auto& [name, child] : entry.children) move_puts(child, from, into);
}

/// The values from `row` on, in the block that holds that row.
openpmd::Values values_from(const Puts& puts, const openpmd::Entry& dataset, int64_t row) {
  static const std::vector<Block> none;
  const std::vector<Block>& blocks =
      puts.contains(dataset.name) ? puts.at(dataset.name).blocks : none;
  const auto after = std::ranges::upper_bound(blocks, std::vector{row}, {}, &Block::start);
  if (after == blocks.begin() || row >= after[-1].start[0] + after[-1].count[0])
    throw Error("this rank gave some particles of the species no value of " + dataset.name);
  const auto size = static_cast<int64_t>(width(*dataset.type));
  return {static_cast<const char*>(after[-1].values()) + (row - after[-1].start[0]) * size, size};
}

/// The first row and the count of each run of rows that no block's boundary cuts.
std::vector<std::pair<int64_t, int64_t>> tiles_of(Puts& puts) {
  std::map<int64_t, int64_t> blocks_begun;
  for (auto& [name, variable] : puts) {
    std::erase_if(variable.blocks, [](const Block& block) { return block.bytes == 0; });
    std::ranges::sort(variable.blocks, {}, &Block::start);
    for (const Block& block : variable.blocks) {
      ++blocks_begun[block.start.at(0)];
      --blocks_begun[block.start[0] + block.count.at(0)];
    }
  }
  std::vector<std::pair<int64_t, int64_t>> tiles;
  int64_t depth = 0;
  int64_t first = 0;
  for (const auto& [row, begun] : blocks_begun) {
    if (depth > 0) tiles.emplace_back(first, row - first);
    depth += begun;
    first = row;
  }
  return tiles;
}

void give_columns(smarttap* tap, const wire::Schema& schema,
                  const std::vector<openpmd::Values>& values, std::set<std::string>& described) {
  for (size_t c = 0; c < schema.size(); ++c) {
    check_call(
        tap, smarttap_field(tap, schema[c].name.c_str(), static_cast<smarttap_type>(schema[c].type),
                            values[c].first, values[c].stride));
    if (described.insert(schema[c].name).second) apps::describe_column(tap, schema[c]);
  }
}

void give_species(smarttap* tap, const openpmd::Entry& entry, Puts& puts,
                  std::set<std::string>& described) {
  const openpmd::Species species(entry, false);
  for (const auto& [first, count] : tiles_of(puts)) {
    const std::vector<openpmd::Values> values =
        species.columns(count, [&puts, row = first](const openpmd::Entry& dataset) {
          return values_from(puts, dataset, row);
        });
    give_columns(tap, species.schema(), values, described);
    check_call(tap, smarttap_chunk(tap, count));
  }
  // An empty species has its columns too, so that readers find the same ones in every iteration.
  if (described.empty()) give_columns(tap, species.schema(), species.columns(0, {}), described);
}

void give_meshes(Stream& stream, const openpmd::Iteration& iteration, const Puts& puts,
                 std::set<std::string>& described) {
  for (const auto& [array, dataset] :
       components_of(iteration, std::bind_front(&Stream::warn_once, &stream))) {
    if (described.insert(array.name).second) apps::declare_array(stream.tap(), array);
    if (dataset == nullptr || !puts.contains(dataset->name)) continue;
    for (const Block& block : puts.at(dataset->name).blocks) {
      grid::Slab slab;
      for (size_t d = 0; d < block.count.size(); ++d)
        slab.push_back({block.start.at(d), block.count[d]});
      char* first = const_cast<char*>(static_cast<const char*>(block.values()));
      apps::write_cells(stream.tap(), array.name,
                        grid::Cells::packed(slab, first, width(array.type)), array.whole());
    }
  }
}

void warn_outside_streams(const std::string& text) {
  static auto* const warned = new std::set<std::string>;
  if (warned->insert(text).second) std::fprintf(stderr, "smarttap: warning: %s\n", text.c_str());
}

void warn_of_unused(const Puts& puts) {
  if (!puts.empty()) {
    warn_outside_streams(fmt::format(
        "{} is left out: it is in no species or mesh, or its iteration's ADIOS2 step has ended",
        puts.begin()->first));
  }
}

}  // namespace

std::vector<openpmd::Iteration> OpenPmdOutput::unfinished_iterations() {
  // The attributes of a group-based series stay for as long as it is open.
  const auto is_current = [this](const std::string& name) {
    const std::vector<std::string> parts = split(name, '/');
    return parts.size() < 3 || !finished_.contains(to_number<int64_t>(parts[2]).value_or(-1));
  };
  try {
    std::vector<openpmd::Iteration> iterations =
        openpmd::iterations_in(entries_of(io_, is_current));
    std::erase_if(iterations,
                  [this](const auto& one) { return finished_.contains(one.info.timestep); });
    return iterations;
  } catch (const std::exception& error) {
    warn_outside_streams(std::string("an iteration is lost: ") + error.what());
    return {};
  }
}

void OpenPmdOutput::in_step(const std::string& stream, const wire::StepInfo& info,
                            const std::function<void(Stream&, OpenStep&)>& work) {
  Stream& target = Stream::named(stream);
  const auto [entry, is_new] = open_.try_emplace(stream);
  if (entry->second.has_failed) return;
  try {
    if (is_new) apps::begin_step(target.tap(), info);
    work(target, entry->second);
  } catch (const std::exception& error) {
    entry->second.has_failed = true;
    smarttap_abandon(target.tap(), error.what());
    target.warn_once(error.what());
  }
}

void OpenPmdOutput::give_iteration(const openpmd::Iteration& iteration, Puts& puts, bool is_last) {
  // Streams that have yet to get a value are opened too, so that they compile meanwhile.
  for (const auto& [name, entry] : iteration.species) Stream::named(stream_of(prefix_, name));
  Puts own;
  for (const auto& [name, entry] : iteration.meshes) move_puts(entry, puts, own);
  if (!own.empty() || (is_last && !iteration.meshes.empty())) {
    in_step(stream_of(prefix_, ""), iteration.info, [&](Stream& stream, OpenStep& step) {
      give_meshes(stream, iteration, own, step.described);
    });
  }
  for (const auto& species : iteration.species) {
    own.clear();
    move_puts(species.second, puts, own);
    // The patches say how the writer cut up the species, which the filter makes untrue.
    std::erase_if(own, [](const auto& put) {
      return put.first.find("/particlePatches/") != std::string::npos;
    });
    if (own.empty() && !is_last) continue;
    in_step(stream_of(prefix_, species.first), iteration.info, [&](Stream& stream, OpenStep& step) {
      give_species(stream.tap(), species.second, own, step.described);
    });
  }
}

void OpenPmdOutput::end_steps(const wire::StepInfo& info) {
  for (const auto& [species, name] : known_streams(prefix_)) {
    in_step(name, info, [](Stream& stream, OpenStep& /*step*/) {
      check_call(stream.tap(), smarttap_end(stream.tap(), 0));
      stream.pass_warning_on();
    });
  }
  open_.clear();
  finished_.insert(info.timestep);
}

void OpenPmdOutput::give(Puts puts) {
  const std::vector<openpmd::Iteration> iterations = unfinished_iterations();
  if (!iterations.empty()) give_iteration(iterations.front(), puts, false);
  warn_of_unused(puts);
}

void OpenPmdOutput::finish(Puts puts) {
  for (const openpmd::Iteration& iteration : unfinished_iterations()) {
    give_iteration(iteration, puts, true);
    end_steps(iteration.info);
  }
  warn_of_unused(puts);
}

}  // namespace jitstager::adios
