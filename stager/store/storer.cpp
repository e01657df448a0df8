#include "stager/store/storer.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "formats/files/journal.hpp"
#include "formats/files/side_file.hpp"
#include "formats/files/step_source.hpp"
#include "formats/files/stored_profile.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "stager/compactor/flush.hpp"
#include "stager/compactor/reduce.hpp"
#include "stager/features/auxiliary_datasets.hpp"
#include "stager/store/pair_kernel.hpp"
#include "stager/store/weights.hpp"
#include "stager/transform/chain.hpp"

namespace jitstager::stager {
namespace {

/// Takes a shared lock, by which the run's next owner can wait for what is left of a killed job.
posix::File lock_as_writer(const Path& out) {
  posix::File journal(wire::RunDirectory(out).journal(), O_RDONLY);
  try_lock(journal, posix::LockKind::shared, files::Journal::writers_lock);
  return journal;
}

/// What the other stagers are told of a step that is to be stored.
struct Plan {
  files::StepHeader header;  ///< Without its auxiliary datasets.
  wire::Schema input;
  std::vector<uint64_t> first_rows;
  bool is_watched = false;
};

JITSTAGER_DEFINE_JSON(Plan, header, input, first_rows, is_watched)

struct Written {
  std::vector<WriteResult> write_results;  ///< One for each OutputStep.
  double cpu = 0;
  uint64_t bytes_stolen = 0;
};

JITSTAGER_DEFINE_JSON(Written, write_results, cpu, bytes_stolen)

/// Collective. Makes `table` this stager's rows of the step, and updates the header's schema, row
/// count and checksums.
void take_rows(Communicator& communicator, const wire::Table& table, OutputStep& output_step) {
  std::vector<files::Checksum> checksums(table.schema.size());
  for (size_t c = 0; c < checksums.size(); ++c) checksums[c] = files::Checksum::of(table, c);
  for (const auto& theirs :
       communicator.gather(std::exchange(checksums, decltype(checksums)(checksums.size())))) {
    for (size_t c = 0; c < checksums.size(); ++c) checksums[c].append(theirs[c]);
  }
  output_step.header.checksums.clear();
  for (const files::Checksum& checksum : checksums)
    output_step.header.checksums.push_back(checksum.value);
  output_step.first_rows = communicator.offsets_of(table.rows);
  output_step.header.schema = table.schema;
  output_step.header.summary.records_out = output_step.first_rows.back();
  output_step.data.tables = {table};
}

std::shared_ptr<grid::ArrayWrites> copy_of(const grid::ArrayWrites& writes) {
  auto copy = std::make_shared<grid::ArrayWrites>();
  for (const auto& [name, written] : writes.arrays) {
    for (const grid::Cells& cells : written.cells)
      copy_common(cells, copy->add(written.array, cells.slab));
  }
  return copy;
}

files::Chunk compress_cells(const files::StepHeader& header, size_t a, uint64_t offset,
                            std::string_view bytes) {
  const grid::Array& array = header.summary.arrays[a];
  const grid::Tiling chunks = grid::Tiling::of_chunks(array);
  const size_t size = width(array.type);
  return files::Chunk::of(header.schema.size() + a,
                          chunks.index_of(static_cast<int64_t>(offset / size)), bytes,
                          chunks.length, size, header.storage.compression);
}

/// Whether `--fields none` holds for the step. One that the operator did not fit is stored whole.
bool stores_no_records(const files::StepHeader& header) {
  return header.version.op.has_no_fields() && !find_column(header.schema, wire::no_fields) &&
         header.summary.mismatch.empty();
}

void drop_records(OutputStep& output_step) {
  output_step.data.tables.clear();
  std::ranges::fill(output_step.first_rows, 0);
  files::StepHeader& header = output_step.header;
  header.schema.clear();
  header.checksums.clear();
  header.summary.records_out = 0;
  header.summary.is_openpmd &= !header.summary.arrays.empty();
  // These datasets refer to rows.
  std::erase_if(header.auxiliary, [](const files::Dataset& dataset) {
    return dataset.path.starts_with("pieces/") || dataset.path.starts_with("index/") ||
           dataset.path.starts_with("tags/");
  });
}

OutputStep bonds_of(Communicator& communicator, const files::StepHeader& atoms,
                    const wire::Table& bonds) {
  OutputStep output_step{atoms};
  files::StepHeader& header = output_step.header;
  header.auxiliary.clear();
  header.storage.precision.clear();
  header.summary.derived_from =
      std::exchange(header.summary.stream, bonds_stream(atoms.summary.stream));
  header.summary.bytes_in = header.summary.bytes_moved = 0;
  header.summary.faults = {};
  header.summary.arrays.clear();
  header.summary.series.clear();
  header.summary.alerts.clear();
  std::erase_if(header.info.attributes,
                [](const auto& own) { return own.name == files::item_attribute; });
  header.info.attributes.push_back({files::item_attribute, 0, "ENTRIES"});
  take_rows(communicator, bonds, output_step);
  header.summary.records_in = header.summary.records_out;
  return output_step;
}

}  // namespace

Storer::Storer(const Launch& launch, KernelCache& kernels, Registry* registry, Show show)
    : launch_(launch),
      kernels_(kernels),
      registry_(registry),
      writers_lock_(lock_as_writer(launch.out)),
      show_(std::move(show)),
      sink_(launch.layout == Launch::Layout::steps ? make_step_files(launch)
            : launch.layout == Launch::Layout::per_stager
                ? make_parts(launch)
                : make_pack(launch, std::bind_front(&Registry::claim_room, registry))),
      cpu_reported_(posix::cpu_time()) {}

std::vector<files::StepSummary> Storer::store(Communicator& communicator,
                                              const LocalData& local_data,
                                              const StoreRequest& request) {
  if (local_data.write_failure && *local_data.write_failure)
    std::rethrow_exception(*local_data.write_failure);
  std::optional<Plan> plan;
  std::vector<files::Dataset> auxiliary;
  if (auto header = communicator.leads()
                        ? registry_->validate(request.metadata, request.step_features)
                        : std::nullopt) {
    auxiliary = std::exchange(header->auxiliary, {});
    plan = {*header, request.metadata.input, request.first_rows,
            request.is_watched && !request.early};
  }
  plan = communicator.broadcast(std::move(plan));
  if (!plan && request.early) sink_->abandon(*request.early, 0);
  if (!plan) return {};

  std::vector<OutputStep> output_steps{{plan->header, plan->first_rows, local_data.data}};
  output_steps[0].header.auxiliary = std::move(auxiliary);
  const files::StepSummary& planned = plan->header.summary;
  const bool is_skipped =
      planned.is_quiet || (plan->header.version.op.selection.contains("skip-empty") &&
                           planned.records_out == 0 && planned.arrays.empty());
  if (is_skipped) output_steps[0].header.summary.arrays.clear();
  const bool has_transforms = !is_skipped && !plan->header.version.op.transforms.empty() &&
                              !plan->header.schema.empty() &&
                              plan->header.summary.untransformed.empty();
  const double start = posix::steady_time();
  if (has_transforms) transform_step(communicator, plan->input, output_steps);
  const double transformed = has_transforms ? posix::steady_time() - start : 0;
  if (OutputStep& own = output_steps.back(); !own.header.summary.arrays.empty()) {
    own.data.arrays = std::make_shared<grid::ArrayWrites>(reduce_arrays(
        communicator, own.header, own.data.arrays ? *own.data.arrays : grid::ArrayWrites()));
  }
  files::StepHeader& header = output_steps.back().header;
  if (is_skipped || stores_no_records(header)) {
    drop_records(output_steps.back());
    header.summary.only_journalled = communicator.broadcast(
        launch_.stores && output_steps.size() == 1 && header.summary.arrays.empty() &&
        (planned.is_quiet || !needs_step_file(header, !is_skipped)));
  }
  header.summary.profiles = profiles_in(header.auxiliary);
  if (const auto datasets = take_side_datasets(header); !datasets.empty() && launch_.stores) {
    files::write_side_file(wire::RunDirectory(launch_.out).side_file(planned.stream, planned.step),
                           datasets);
    header.summary.has_side_file = true;
  }
  if (plan->is_watched) {
    for (const OutputStep& output_step : output_steps) {
      ShownStep shown{output_step};
      const auto arrays = std::exchange(shown.data.arrays, nullptr);
      if (local_data.is_borrowed && shown.header.summary.derived_from.empty()) {
        const SharedTable copy = shown_.copy_of(shown.header.schema, shown.data.tables);
        shown.data = copy.table;
        shown.memory = copy.memory;
      }
      // The cells may lie in taps' buffers too. Where there are files, subscribers read them there.
      if (!launch_.stores && !shown.header.summary.arrays.empty())
        shown.data.arrays = copy_of(*arrays);
      show_(std::move(shown));
    }
  }
  shown_.age();

  std::vector<files::StepSummary> summaries =
      write_and_commit(communicator, output_steps, local_data, request);
  for (files::StepSummary& summary : summaries) {
    summary.timing->transformed = transformed;
    registry_->note_stored(summary);
  }
  return summaries;
}

void Storer::transform_step(Communicator& communicator, const wire::Schema& input,
                            std::vector<OutputStep>& output_steps) {
  OutputStep& records = output_steps[0];
  files::StepHeader& header = records.header;
  TransformContext context{communicator, header.info.box, launch_.stager_memory};
  const Transforms transforms(header.version.op.transforms);
  std::string& why_not = header.summary.untransformed = transforms.misfit(header.schema);
  for (const char* option : {"bonds", "rdf", "clusters"}) {
    if (why_not.empty() && header.version.op.transforms.contains(option) &&
        find_column(input, "z") && !find_column(header.schema, "z"))
      why_not = fmt::format("--{} needs 'z', which --fields leaves out", option);
  }
  for (const auto& [name, axes] : profiles_in(header.auxiliary)) {
    if (why_not.empty() && (name == rdf_profile || name == clusters_profile) &&
        header.version.op.transforms.contains(name))
      why_not = fmt::format("--{0} makes a profile '{0}', and the snippet has one", name);
  }
  // Only stager 0 has the datasets.
  why_not = communicator.broadcast(why_not);
  if (!why_not.empty()) return;
  try {
    const uint64_t bytes = records.data.bytes_of_records();
    wire::Faults faults;
    const PairJudge judge =
        transforms.bonds ? make_pair_judge(communicator, header, input, launch_, kernels_, faults)
                         : PairJudge();
    // A step beyond the budget lies in scratch files, and must not be drawn into memory whole.
    const bool fits = static_cast<double>(bytes) <= context.memory();
    files::StepData data = records.data;
    if (data.tables.size() != 1)
      data.tables = {copy_of(header.schema, fits ? data.tables : std::vector<wire::Table>())};
    if (std::ranges::count(communicator.all_gather(fits), false) > 0)
      context.require_memory("transforming, at the least,", 3 * static_cast<double>(bytes));
    data.tables[0].schema = header.schema;
    if (!transforms.binnings.empty())
      context.weights = weigh(communicator, header, input, data.records(), launch_, kernels_);
    const Transformed result = transform(context, std::move(data), transforms, judge);

    std::optional<OutputStep> bonds;
    if (result.bonds) bonds = bonds_of(communicator, header, *result.bonds);
    take_rows(communicator, result.data.records(), records);
    // A tag's blocks and bitmaps refer to rows in their original order, so drop them if rows moved.
    std::erase_if(header.auxiliary, [&](const files::Dataset& dataset) {
      return (!transforms.sort.empty() || transforms.partition) &&
             dataset.path.starts_with("tags/") &&
             (dataset.path.find("/blocks/") != std::string::npos ||
              dataset.path.ends_with("/bitmaps") || dataset.path.ends_with("/bitmap_offsets"));
    });
    std::ranges::move(context.auxiliary, std::back_inserter(header.auxiliary));
    if (!bonds) return;
    bonds->header.summary.faults = faults;
    // The bonds are committed first, so that a step whose own file exists has its bonds too.
    output_steps.insert(output_steps.begin(), std::move(*bonds));
  } catch (const TransformFailure& refusal) {
    header.summary.untransformed = refusal.what();
  }
}

WriteResult Storer::write_arrays(Communicator& communicator, const Reservation& reservation,
                                 OutputStep& output_step, std::vector<files::Chunk>& chunks) const {
  files::StepHeader& header = output_step.header;
  std::vector<grid::Array>& arrays = header.summary.arrays;
  FlushOptions options{!launch_.compactor_without.contains("buffering"),
                       !launch_.compactor_without.contains("morphing")};
  options.writes_chunks = header.storage.compression != files::Compression::none;
  options.buffers |= options.writes_chunks;
  for (const grid::Array& array : arrays) {
    if (operator_for(array, header.version.op).tags.empty()) continue;
    // Stager 0 holds a list of every cell in memory while it merges the bitmaps.
    if (const uint64_t needed = 24 * array.cells(); needed > launch_.stager_memory) {
      header.summary.untransformed =
          fmt::format("tagging '{}' needs --stager-memory {}MiB", array.name, (needed >> 20) + 1);
    } else {
      options.tagged.insert(array.name);
    }
  }
  const posix::File file = open_unfinished(launch_, reservation);
  WriteResult result;
  std::pair<size_t, uint64_t> last_tile;
  const Flushed flushed = flush_arrays(
      communicator, arrays, *output_step.data.arrays, options,
      [&](size_t array, uint64_t offset, std::string_view bytes) {
        if (options.writes_chunks)
          return chunks.push_back(compress_cells(header, array, offset, bytes));
        const uint64_t start = reservation.offsets.arrays.at(array);
        // Start writing a finished tile to disk while the next is assembled. This is only a hint:
        // the step's sync reports errors.
        const uint64_t tile = offset / options.tile_bytes;
        if (const auto last = std::exchange(last_tile, {array, tile});
            last.first == array && last.second < tile) {
          ::sync_file_range(file.descriptor(),
                            static_cast<off_t>(start + last.second * options.tile_bytes),
                            static_cast<off_t>(options.tile_bytes), SYNC_FILE_RANGE_WRITE);
        }
        files::write_range(file, start + offset, {bytes},
                           ends_for(launch_, communicator.rank(), result));
      });
  for (size_t a = 0; a < arrays.size(); ++a) arrays[a].checksum = flushed.checksums[a];
  for (const auto& [name, tiles] : flushed.tags)
    add_tag("tags/meshes/" + name + "/", tiles, header.auxiliary);
  header.summary.compaction = flushed.counts;
  return result;
}

std::vector<WriteResult> Storer::write(Communicator& communicator,
                                       std::vector<OutputStep>& output_steps,
                                       const std::vector<Reservation>& reservations,
                                       const LocalData& local_data, double& cpu) {
  Written own;
  for (size_t p = 0; p < reservations.size(); ++p) {
    const bool has_arrays = !output_steps[p].header.summary.arrays.empty();
    std::vector<files::Chunk> chunks;
    WriteResult of_arrays =
        has_arrays ? write_arrays(communicator, reservations[p], output_steps[p], chunks)
                   : WriteResult();
    own.write_results.push_back(sink_->write(communicator, reservations[p], output_steps[p],
                                             std::move(chunks),
                                             has_arrays || local_data.has_written));
    std::ranges::move(of_arrays.ends, std::back_inserter(own.write_results.back().ends));
  }
  const double now = posix::cpu_time();
  own.cpu = now - std::exchange(cpu_reported_, now);
  own.bytes_stolen = local_data.bytes_stolen();
  Written all = communicator.reduce(std::move(own), [](Written& ours, Written theirs) {
    for (size_t p = 0; p < ours.write_results.size(); ++p) {
      std::ranges::move(theirs.write_results[p].ends,
                        std::back_inserter(ours.write_results[p].ends));
      ours.write_results[p].bytes_apart += theirs.write_results[p].bytes_apart;
    }
    ours.cpu += theirs.cpu;
    ours.bytes_stolen += theirs.bytes_stolen;
  });
  if (all.bytes_stolen > 0)
    output_steps.back().header.summary.compaction["bytes_stolen"] = all.bytes_stolen;
  cpu = all.cpu;
  return std::move(all.write_results);
}

std::vector<files::StepSummary> Storer::write_and_commit(Communicator& communicator,
                                                         std::vector<OutputStep>& output_steps,
                                                         const LocalData& local_data,
                                                         const StoreRequest& request) {
  std::vector<Reservation> reservations;
  std::vector<files::StepSummary> summaries;
  size_t committed = 0;
  std::exception_ptr failure;
  const bool has_files = launch_.stores && !output_steps[0].header.summary.only_journalled;
  try {
    for (size_t p = 0; communicator.leads() && has_files && p < output_steps.size(); ++p) {
      reservations.push_back(
          request.early
              ? *request.early
              : sink_->reserve(output_steps[p], output_steps[p].header.summary.arrays.empty()));
    }
    reservations = communicator.broadcast(reservations);
    double cpu = 0;
    const std::vector<WriteResult> write_results =
        write(communicator, output_steps, reservations, local_data, cpu);
    try {
      for (; communicator.leads() && committed < output_steps.size(); ++committed) {
        const files::StepHeader& header = output_steps[committed].header;
        files::StepSummary& summary = summaries.emplace_back(
            has_files ? sink_->commit(header, reservations[committed], write_results[committed])
                      : header.summary);
        summary.only_streamed = !launch_.stores;
        summary.timing = request.metadata.timing_at(posix::wall_time());
        summary.timing->stager_cpu = committed + 1 == output_steps.size() ? cpu : 0;
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
      // The rename may have succeeded before the failure, and then the step's parts must be kept.
      const Reservation& last = reservations[committed];
      std::error_code unknown;
      const auto status = std::filesystem::status(
          wire::RunDirectory(launch_.out).step_file(last.stream, last.step), unknown);
      if (is_regular_file(status) || !status_known(status)) ++committed;
    }
    // Stager 0 waits until all know how much it has committed. Otherwise the news of its failure
    // could arrive first, and they would remove the parts of a committed step.
    if (launch_.layout == Launch::Layout::per_stager) committed = communicator.broadcast(committed);
    if (launch_.layout == Launch::Layout::per_stager) communicator.gather(true);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (size_t p = committed; p < reservations.size(); ++p)
    sink_->abandon(reservations[p], communicator.rank());
  if (failure) std::rethrow_exception(failure);
  return summaries;
}

}  // namespace jitstager::stager
