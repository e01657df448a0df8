#include "apps/watch/candidate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/cli/printing.hpp"
#include "apps/report/report.hpp"
#include "formats/wire/data/json_numbers.hpp"
#include "formats/wire/data/text.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "jit/source/absent_values.hpp"
#include "smarttap/transport/call.hpp"
#include "smarttap/transport/channel.hpp"
#include "stager/live/raw_steps.hpp"

namespace jitstager::apps {
namespace {

/// The blocks of a trial's step, which the stagers keep for as long as this lives.
class RawStepReader {
 public:
  RawStepReader(std::string out, stager::TrialResult trial)
      : out_(std::move(out)), trial_(std::move(trial)) {
    const std::optional<wire::Contact> contact = wire::RunDirectory(out_).read_contact();
    if (!contact) throw Error(ended);
    contact_ = *contact;
    stagers_ = transport::Call({contact_.host, contact_.port}, contact_.key, transport::Attach(),
                               timeout())
                   .reply()
                   .stagers;
    for (const transport::Address& stager : stagers_)
      transport::Call(stager, contact_.key,
                      stager::FetchRaw{client_, trial_.stream, trial_.version.first_step},
                      timeout());
  }
  ~RawStepReader() {
    for (const transport::Address& stager : stagers_) {
      try {
        transport::Call(stager, contact_.key, stager::ReleaseRaw{client_}, 1);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it frees the step in time
      }
    }
  }

  wire::Block load(uint32_t rank) const {
    try {
      // The last look comes after the step is known to be over.
      for (bool is_over = false;; is_over = is_step_over()) {
        if (interrupted()) throw Error("interrupted; nothing has changed");
        if (std::optional<wire::Block> block = fetch(rank)) return std::move(*block);
        if (is_over) break;
      }
    } catch (const transport::Unreachable&) {
      throw Error(ended);
    }
    throw Error(
        fmt::format("step {} of '{}' did not come whole, or the stream has closed before it",
                    trial_.version.first_step, trial_.stream));
  }

 private:
  static constexpr const char* ended = "the run ended before the candidate could be tried";

  double timeout() const { return std::max(contact_.settings.timeout, 5.0); }

  std::optional<wire::Block> fetch(uint32_t rank) const {
    const transport::Call call(
        stagers_.at(wire::stager_of(rank, trial_.ranks, static_cast<uint32_t>(stagers_.size()))),
        contact_.key, stager::FetchRaw{client_, trial_.stream, trial_.version.first_step, rank},
        timeout());
    const std::optional<std::string> frame = call.reply();
    if (!frame) return std::nullopt;
    wire::Block block{std::get<wire::Frame>(wire::decode_message(*frame))};
    for (const wire::Section& section : block.frame.sections) {
      const wire::Table& table =
          block.tables.emplace_back(wire::Table::allocate(section.schema, section.rows));
      for (size_t c = 0; c < table.schema.size(); ++c)
        call.receive(table.columns[c], table.bytes(c).size());
    }
    return block;
  }

  bool is_step_over() const {
    const Json status =
        transport::Call(stagers_[0], contact_.key, stager::Status(), timeout()).reply();
    return std::ranges::any_of(status["streams"], [this](const Json& stream) {
      return stream["stream"] == trial_.stream &&
             (!stream["open"].get<bool>() ||
              (stream["step"].is_number() && stream["step"] >= trial_.version.first_step));
    });
  }

  std::string out_;
  stager::TrialResult trial_;
  wire::Contact contact_;
  std::vector<transport::Address> stagers_;
  uint64_t client_ = transport::random_id();
};

/// Raw records may have only LAMMPS's unwrapped or scaled coordinates.
std::array<std::string, 3> axes_of(const wire::Schema& schema) {
  std::array<std::string, 3> axes;
  for (size_t a = 0; a < axes.size(); ++a) {
    for (const char* suffix : {"su", "s", "u", ""}) {
      if (const auto column = find_axis(schema, std::string(1, "xyz"[a]) + suffix))
        axes[a] = schema[*column].name;
    }
  }
  return axes;
}

/// The coordinates are needed for the picture, whatever would be stored.
wire::Version with_all_columns(wire::Version version) {
  version.op.fields.clear();
  for (wire::RankOperator& own : version.ranks) own.op.fields.clear();
  return version;
}

/// A change that keeps the snippet also keeps what its STEER has assigned, which no version holds.
void keep_steered_values(const std::string& out, const stager::Change& change,
                         stager::TrialResult& trial) {
  const Json status = stager::send_command(out, stager::Status());
  for (const Json& stream : status["streams"]) {
    if (stream["stream"] != trial.stream) continue;
    for (const auto& [name, value] : stream["parameters"].items()) {
      if (!change.parameters.contains(name)) trial.version.op.parameters[name] = value;
    }
  }
}

std::string warnings_for(const wire::Version& version, const wire::Block& block,
                         const jit::Compilation& compilation) {
  std::string text;
  for (const std::string& absent :
       jit::absent_values(version.op, block.frame.info, block.tables[0].schema))
    text += fmt::format("the step {}\n", absent);
  if (compilation.needs.remembers() || !compilation.needs.id_column.empty())
    text +=
        "the snippet looks at earlier steps, but a trial has only one, in which every id is new\n";
  if (compilation.needs.has_trigger || version.op.has_window())
    text += "the figures are for a step that the trigger lets through\n";
  return text;
}

}  // namespace

void PositionSample::add(const wire::Table& table, const std::array<std::string, 3>& columns) {
  std::array<std::optional<size_t>, 3> found;
  for (size_t a = 0; a < found.size(); ++a) found[a] = find_column(table.schema, columns[a]);
  for (uint64_t row = 0; row < table.rows && capacity_ > 0; ++row, ++seen_) {
    const uint64_t place = seen_ < capacity_ ? seen_ : random_() % (seen_ + 1);
    if (place >= capacity_) continue;
    if (place == points_.size()) points_.emplace_back();
    for (size_t a = 0; a < found.size(); ++a)
      points_[place][a] = found[a] ? table.number(*found[a], row) : NAN;
  }
}

CandidateResult run_candidate(const std::string& out, stager::Change change, size_t points) {
  change.is_trial = true;
  stager::TrialResult trial = stager::send_encoded_command(out, wire::to_message(change));
  const RawStepReader reader(out, trial);
  if (!change.op && mentions(trial.version.op.source, "STEER"))
    keep_steered_values(out, change, trial);
  CandidateResult result{
      .warnings = trial.warnings, .all = PositionSample(points), .kept = PositionSample(points)};
  wire::Block largest;
  const auto take = [&](size_t rank, const wire::Block& raw, const stager::CookedBlock& cooked) {
    if (rank == 0) result.all = result.kept = PositionSample(points);
    if (raw.tables.empty() || raw.tables[0].schema.empty() || cooked.metadata.is_only_summarised)
      return;
    if (largest.tables.empty() || raw.tables[0].rows > largest.tables[0].rows) largest = raw;
    result.axes = axes_of(raw.tables[0].schema);
    result.all.add(raw.tables[0], result.axes);
    for (const wire::Table& table : cooked.data.tables) result.kept.add(table, result.axes);
  };
  const stager::Launch launch;
  stager::KernelCache kernels;
  result.step = cook_step(
      stager::BlockSource{
          trial.ranks, [&reader](size_t rank) { return reader.load(static_cast<uint32_t>(rank)); },
          take},
      with_all_columns(trial.version),
      std::make_shared<features::PreparedFeatures>(
          features::FeatureSet{.step = trial.version.first_step}),
      launch, kernels);
  if (!result.step.metadata.problem.empty())
    throw Error("the step is not whole: " + result.step.metadata.problem);
  refuse_misfit(result.step.metadata.summary.mismatch);
  if (largest.tables.empty())
    throw UsageError(fmt::format("'{}' has no records to try a filter on", trial.stream));

  const wire::Table& records = largest.tables[0];
  const jit::KernelPlan plan =
      stager::plan_for_packed(trial.version.for_rank(largest.frame.rank), records.schema,
                              largest.frame.info, launch.taps.strategy);
  if (const auto compilation = kernels.compile(plan); !compilation->ok())
    refuse_misfit(compilation->diagnostics);
  const auto kernel = kernels.kernel(plan);
  if (!trial.version.op.has_no_fields()) result.stored = kernel->compilation().output;
  result.largest_block = records.rows;
  result.nanoseconds_per_record =
      1e9 * stager::time_kernel(*kernel, trial.version, largest.frame, records, result.step.used) /
      static_cast<double>(std::max<uint64_t>(records.rows, 1));
  result.warnings += warnings_for(trial.version, largest, kernel->compilation());
  return result;
}

std::optional<std::pair<size_t, size_t>> CandidateResult::plane() const {
  std::vector<std::pair<double, size_t>> spreads;  // Negated, so that ties go to the earlier axis.
  for (size_t a = 0; a < axes.size(); ++a) {
    const auto [lo, hi] = all.range(a);
    if (!axes[a].empty()) spreads.emplace_back(lo - hi, a);
  }
  if (spreads.size() < 2) return std::nullopt;
  std::ranges::sort(spreads);
  // A cube is seen along z, although its sides differ by chance.
  if (spreads.size() == 3 && spreads[2].first < 0.9 * spreads[1].first)
    return std::pair<size_t, size_t>(0, 1);
  return std::minmax(spreads[0].second, spreads[1].second);
}

std::pair<double, double> PositionSample::range(size_t axis) const {
  double lo = HUGE_VAL;
  double hi = -HUGE_VAL;
  for (const auto& point : points_) {
    if (!std::isfinite(point[axis])) continue;
    lo = std::min(lo, point[axis]);
    hi = std::max(hi, point[axis]);
  }
  return lo <= hi ? std::pair(lo, hi) : std::pair(0.0, 0.0);
}

Json CandidateResult::as_json() const {
  const files::StepSummary& summary = step.metadata.summary;
  return {{"stream", summary.stream},
          {"step", summary.step},
          {"timestep", summary.timestep},
          {"records_in", summary.records_in},
          {"records_out", summary.records_out},
          {"bytes_in", summary.bytes_in},
          {"bytes_out", summary.records_out * record_width(stored)},
          {"output", column_names(stored)},
          {"faults", summary.faults.count},
          {"parameters", summary.parameters},
          {"features", with_infinities_as_text(step.step_features.features)},
          {"series", as_object(step.step_features.series)},
          {"alerts", step.step_features.alerts},
          {"nanoseconds_per_record", nanoseconds_per_record}};
}

std::string CandidateResult::as_text() const {
  const files::StepSummary& summary = step.metadata.summary;
  std::string text = fmt::format(
      "{}: in step {} (timestep {}), it keeps {} of {} ({}).\n"
      "It takes {:.3g} ns per record on this host, which is {} for the largest rank.\n",
      summary.stream, summary.step, summary.timestep, summary.records_out,
      counted(summary.records_in, "record"), format_share(summary.records_out, summary.records_in),
      nanoseconds_per_record,
      format_seconds(1e-9 * nanoseconds_per_record * static_cast<double>(largest_block)));
  text += stored.empty()
              ? "It would store no records.\n"
              : fmt::format(
                    "A step would store {} of {} before any compression, where all tapped values "
                    "take {}.\n",
                    format_bytes(static_cast<double>(summary.records_out * record_width(stored))),
                    fmt::join(column_names(stored), ","),
                    format_bytes(static_cast<double>(summary.bytes_in.value_or(0))));
  if (summary.faults.count > 0) {
    text += fmt::format("It faults on {}; the first at line {}: {}.\n",
                        counted(summary.faults.count, "record"), summary.faults.line,
                        describe(summary.faults.kind));
  }
  for (const auto& [label, value] : step.step_features.features)
    text += fmt::format("{} is {:.6g}.\n", printable(label), value);
  for (const auto& [name, value] : step.step_features.series)
    text += fmt::format("The series {} is {:.6g}.\n", name, value);
  for (const std::string& alert : step.step_features.alerts)
    text += fmt::format("It would raise the alert: {}\n", printable(alert));
  if (step.step_features.asks_to_stop) text += "It would ask the simulation to stop.\n";
  return text;
}

}  // namespace jitstager::apps
