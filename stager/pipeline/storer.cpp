#include "stager/pipeline/storer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include "formats/files/step_source.hpp"
#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "stager/compactor/flush.hpp"
#include "stager/pipeline/annex.hpp"
#include "stager/pipeline/pair_kernel.hpp"
#include "stager/pipeline/tenure.hpp"
#include "stager/pipeline/weights.hpp"
#include "stager/transform/chain.hpp"

namespace jitstager::stager {
namespace {

/// What the other stagers are told of a step that is to be stored.
struct Plan {
  files::StepHeader header;  ///< Without its annex.
  wire::Schema input;
  std::vector<uint64_t> first_rows;
  bool is_watched = false;
};

JITSTAGER_DEFINE_JSON(Plan, header, input, first_rows, is_watched)

struct Written {
  std::vector<Receipt> receipts;  ///< By product.
  double cpu = 0;
  uint64_t bytes_stolen = 0;
};

JITSTAGER_DEFINE_JSON(Written, receipts, cpu, bytes_stolen)

/// Makes `table` this stager's rows of the product.
void take_rows(Team& team, const wire::Table& table, Product& product) {
  std::vector<files::Checksum> checksums(table.schema.size());
  for (size_t c = 0; c < checksums.size(); ++c) checksums[c] = files::Checksum::of(table, c);
  for (const auto& theirs :
       team.gather(std::exchange(checksums, decltype(checksums)(checksums.size())))) {
    for (size_t c = 0; c < checksums.size(); ++c) checksums[c].append(theirs[c]);
  }
  product.header.checksums.clear();
  for (const files::Checksum& checksum : checksums)
    product.header.checksums.push_back(checksum.value);
  product.first_rows = team.offsets_of(table.rows);
  product.header.schema = table.schema;
  product.header.summary.records_out = product.first_rows.back();
  product.tables = {table};
}

Product bonds_of(Team& team, const files::StepHeader& atoms, const wire::Table& bonds) {
  Product product{atoms};
  files::StepHeader& header = product.header;
  header.annex.clear();
  header.storage.precision.clear();
  header.summary.derived_from =
      std::exchange(header.summary.stream, bonds_stream(atoms.summary.stream));
  header.summary.bytes_in = header.summary.bytes_moved = 0;
  header.summary.faults = {};
  header.summary.arrays.clear();
  std::erase_if(header.info.attributes,
                [](const auto& own) { return own.name == files::item_attribute; });
  header.info.attributes.push_back({files::item_attribute, 0, "ENTRIES"});
  take_rows(team, bonds, product);
  header.summary.records_in = header.summary.records_out;
  return product;
}

}  // namespace

Storer::Storer(const Launch& launch, KernelShelf& kernels, Registry* registry, Show show)
    : launch_(launch),
      kernels_(kernels),
      registry_(registry),
      directory_(hold_directory(launch.out)),
      show_(std::move(show)),
      sink_(launch.layout == Launch::Layout::steps ? make_step_files(launch)
            : launch.layout == Launch::Layout::per_stager
                ? make_parts(launch)
                : make_pack(launch, std::bind_front(&Registry::claim_room, registry))),
      cpu_reported_(posix::cpu_time()) {}

std::vector<files::StepSummary> Storer::store(Team& team, const Holdings& holdings,
                                              const Charge& charge) {
  if (holdings.write_failure && *holdings.write_failure)
    std::rethrow_exception(*holdings.write_failure);
  std::optional<Plan> plan;
  std::vector<files::Dataset> annex;
  if (auto header =
          team.leads() ? registry_->review(charge.tally, charge.findings) : std::nullopt) {
    annex = std::exchange(header->annex, {});
    plan = {*header, charge.tally.input, charge.first_rows, charge.is_watched && !charge.early};
  }
  plan = team.broadcast(std::move(plan));
  if (!plan && charge.early) sink_->abandon(*charge.early, 0);
  if (!plan) return {};

  std::vector<Product> products{{plan->header, plan->first_rows, holdings.tables}};
  products[0].header.annex = std::move(annex);
  const bool has_transforms = !plan->header.version.op.transforms.empty() &&
                              !plan->header.schema.empty() &&
                              plan->header.summary.untransformed.empty();
  const double start = posix::steady_time();
  if (has_transforms) transform_step(team, plan->input, products);
  const double transformed = has_transforms ? posix::steady_time() - start : 0;
  for (Product shown : plan->is_watched ? products : std::vector<Product>()) {
    if (holdings.is_borrowed && shown.header.summary.derived_from.empty())
      shown.tables = {shown_.copy_of(shown.header.schema, shown.tables)};
    show_(shown);
  }
  shown_.age();

  std::vector<files::StepSummary> summaries = write_and_commit(team, products, holdings, charge);
  for (files::StepSummary& summary : summaries) {
    summary.timing->transformed = transformed;
    registry_->note_stored(summary);
  }
  return summaries;
}

void Storer::transform_step(Team& team, const wire::Schema& input, std::vector<Product>& products) {
  Product& records = products[0];
  files::StepHeader& header = records.header;
  Workshop workshop{team, header.info.box, launch_.stager_memory};
  try {
    const Transforms transforms(header.version.op.transforms);
    uint64_t bytes = 0;
    for (const wire::Table& table : records.tables) bytes += table.size_in_bytes();
    transforms.check(header.schema);
    if (transforms.bonds && find_column(input, "z") && !find_column(header.schema, "z"))
      throw UsageError("--bonds needs 'z', which --fields leaves out");
    wire::Faults faults;
    const PairJudge judge = transforms.bonds
                                ? make_pair_judge(team, header, input, launch_, kernels_, faults)
                                : PairJudge();
    // A step beyond the budget lies in scratch files, and must not be drawn into memory whole.
    const bool fits = static_cast<double>(bytes) <= workshop.memory();
    wire::Table table =
        records.tables.size() == 1
            ? records.tables[0]
            : copy_of(header.schema, fits ? records.tables : std::vector<wire::Table>());
    if (std::ranges::count(team.all_gather(fits), false) > 0)
      workshop.require_memory("transforming, at the least,", 3 * static_cast<double>(bytes));
    table.schema = header.schema;
    if (!transforms.binnings.empty())
      workshop.weights = weigh(team, header, input, table, launch_, kernels_);
    const Transformed result = transform(workshop, std::move(table), transforms, judge);

    std::optional<Product> bonds;
    if (result.bonds) bonds = bonds_of(team, header, *result.bonds);
    take_rows(team, result.records, records);
    // A tag's blocks and bitmaps are about the rows as they came.
    std::erase_if(header.annex, [&](const files::Dataset& dataset) {
      return (!transforms.sort.empty() || transforms.partition) &&
             dataset.path.starts_with("tags/") &&
             (dataset.path.find("/blocks/") != std::string::npos ||
              dataset.path.ends_with("/bitmaps") || dataset.path.ends_with("/bitmap_offsets"));
    });
    std::ranges::move(workshop.annex, std::back_inserter(header.annex));
    if (!bonds) return;
    bonds->header.summary.faults = faults;
    // First, so that a step whose own file is there has its bonds too.
    products.insert(products.begin(), std::move(*bonds));
  } catch (const UsageError& refusal) {
    header.summary.untransformed = refusal.what();
  }
}

void Storer::write_arrays(Team& team, const Holdings& holdings, const Reservation& reservation,
                          files::StepHeader& header) const {
  std::vector<grid::Array>& arrays = header.summary.arrays;
  FlushOptions options{!launch_.compactor_without.contains("buffering"),
                       !launch_.compactor_without.contains("morphing")};
  for (const grid::Array& array : arrays) {
    const wire::Operator* op = header.version.op.for_array(array.name);
    if (op == nullptr || op->tags.empty()) continue;
    // The leader lists every cell as it joins the bitmaps.
    if (const uint64_t needed = 24 * array.cells(); needed > launch_.stager_memory) {
      header.summary.untransformed =
          fmt::format("tagging '{}' needs --stager-memory {}MiB", array.name, (needed >> 20) + 1);
    } else {
      options.tagged.insert(array.name);
    }
  }
  static const QueuedWrites none;
  const posix::File file = open_unfinished(launch_, reservation);
  std::pair<size_t, uint64_t> last_tile;
  const Flushed flushed = flush_arrays(
      team, arrays, holdings.writes ? *holdings.writes : none, options,
      [&](size_t array, uint64_t offset, std::string_view bytes) {
        const uint64_t start = reservation.offsets.arrays.at(array);
        // The disk works on a finished tile while the next is painted. It is only a hint: the
        // step's sync reports errors.
        const uint64_t tile = offset / options.tile_bytes;
        if (const auto last = std::exchange(last_tile, {array, tile});
            last.first == array && last.second < tile) {
          ::sync_file_range(file.descriptor(),
                            static_cast<off_t>(start + last.second * options.tile_bytes),
                            static_cast<off_t>(options.tile_bytes), SYNC_FILE_RANGE_WRITE);
        }
        file.write_at(start + offset, bytes);
      });
  for (size_t a = 0; a < arrays.size(); ++a) arrays[a].checksum = flushed.checksums[a];
  for (const auto& [name, tiles] : flushed.tags)
    add_tag("tags/meshes/" + name + "/", tiles, header.annex);
  header.summary.compaction = flushed.counts;
}

std::vector<Receipt> Storer::write(Team& team, std::vector<Product>& products,
                                   const std::vector<Reservation>& reservations,
                                   const Holdings& holdings, double& cpu) {
  Written own;
  for (size_t p = 0; p < reservations.size(); ++p) {
    const bool has_arrays = !products[p].header.summary.arrays.empty();
    if (has_arrays) write_arrays(team, holdings, reservations[p], products[p].header);
    own.receipts.push_back(sink_->write(reservations[p], products[p], team.rank(),
                                        has_arrays || holdings.has_written));
  }
  const double now = posix::cpu_time();
  own.cpu = now - std::exchange(cpu_reported_, now);
  own.bytes_stolen = holdings.bytes_stolen();
  Written all = team.reduce(std::move(own), [](Written& ours, Written theirs) {
    for (size_t p = 0; p < ours.receipts.size(); ++p) {
      std::ranges::move(theirs.receipts[p].pieces, std::back_inserter(ours.receipts[p].pieces));
      ours.receipts[p].bytes_apart += theirs.receipts[p].bytes_apart;
    }
    ours.cpu += theirs.cpu;
    ours.bytes_stolen += theirs.bytes_stolen;
  });
  if (all.bytes_stolen > 0)
    products.back().header.summary.compaction["bytes_stolen"] = all.bytes_stolen;
  cpu = all.cpu;
  return std::move(all.receipts);
}

std::vector<files::StepSummary> Storer::write_and_commit(Team& team, std::vector<Product>& products,
                                                         const Holdings& holdings,
                                                         const Charge& charge) {
  std::vector<Reservation> reservations;
  std::vector<files::StepSummary> summaries;
  size_t committed = 0;
  std::exception_ptr failure;
  try {
    for (size_t p = 0; team.leads() && launch_.stores && p < products.size(); ++p) {
      reservations.push_back(
          charge.early ? *charge.early
                       : sink_->reserve(products[p], products[p].header.summary.arrays.empty()));
    }
    reservations = team.broadcast(reservations);
    double cpu = 0;
    const std::vector<Receipt> receipts = write(team, products, reservations, holdings, cpu);
    try {
      for (; team.leads() && committed < products.size(); ++committed) {
        const files::StepHeader& header = products[committed].header;
        files::StepSummary& summary = summaries.emplace_back(
            launch_.stores ? sink_->commit(header, reservations[committed], receipts[committed])
                           : header.summary);
        summary.only_streamed = !launch_.stores;
        summary.timing = charge.tally.timing_at(posix::wall_time());
        summary.timing->stager_cpu = committed + 1 == products.size() ? cpu : 0;
      }
    } catch (const std::exception&) {
      failure = std::current_exception();
      // The file may have got its name even so, and then needs its parts.
      const Reservation& last = reservations[committed];
      std::error_code unknown;
      const auto status = std::filesystem::status(
          wire::RunDirectory(launch_.out).step_file(last.stream, last.step), unknown);
      if (is_regular_file(status) || !status_known(status)) ++committed;
    }
    // The leader waits until all know what it has committed, lest word of its failure come first.
    if (launch_.layout == Launch::Layout::per_stager) committed = team.broadcast(committed);
    if (launch_.layout == Launch::Layout::per_stager) team.gather(true);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (size_t p = committed; p < reservations.size(); ++p)
    sink_->abandon(reservations[p], team.rank());
  if (failure) std::rethrow_exception(failure);
  return summaries;
}

}  // namespace jitstager::stager
