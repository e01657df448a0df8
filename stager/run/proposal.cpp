#include "stager/run/proposal.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "formats/posix/error.hpp"
#include "jit/cell_records.hpp"
#include "jit/setup.hpp"
#include "stager/cook/cook_cells.hpp"
#include "stager/store/pair_kernel.hpp"

namespace jitstager::stager {
namespace {

class Proposer {
 public:
  Proposer(const Change& change, const StreamState& stream, wire::Strategy strategy,
           KernelCache& kernels)
      : change_(change), stream_(stream), strategy_(strategy), kernels_(kernels) {}

  wire::Version make(Proposal& proposal) const {
    wire::Version version = base();
    version.number = next_number(stream_.history);
    const wire::Operator before = version.op;
    if (change_.op && change_.ranks.empty()) version = {version.number, 0, *change_.op};
    version.op.transforms = changed(before.transforms, change_.transforms);
    version.op.selection = changed(before.selection, change_.selection);
    version.op.arrays = changed(before.arrays, change_.arrays);
    const bool replaces_snippet = change_.op || change_.to_version || change_.undoes;
    if (replaces_snippet) version.assigned = {{"", version.number}};
    for (const auto& [name, value] : change_.parameters) version.assigned[name] = version.number;
    for (const auto& [first, last] : change_.ranks) give_ranks(version, first, last);

    std::vector<wire::Operator*> operators{&version.op};
    for (wire::RankOperator& own : version.ranks) operators.push_back(&own.op);
    for (wire::Operator* op : operators) {
      op->fields = change_.fields.value_or(op->fields);
      op->tags = change_.tags.value_or(version.op.tags);
    }
    for (const auto& [name, value] : change_.parameters) set_parameter(operators, name, value);

    prove_for_cells(version.op, stream_.arrays, stream_.info, kernels_);
    const auto main = compile(version.op);
    for (const wire::Operator* op : operators) {
      const auto compilation = compile(*op);
      if (!version.ranks.empty() &&
          (!compilation->needs.is_empty() || compilation->needs.lists_ids)) {
        throw UsageError(
            "features, HISTOGRAM and STEER need one snippet on all ranks, so they do not go with "
            "--ranks");
      }
      if (describe(compilation->output) != describe(main->output)) {
        throw UsageError(fmt::format(
            "all ranks must store the same columns, but some would store {} and the others {}",
            describe(compilation->output), describe(main->output)));
      }
      if (change_.op && op->source == change_.op->source) {
        proposal.compile_seconds = compilation->seconds;
        if (proposal.warnings.find(compilation->diagnostics) == std::string::npos)
          proposal.warnings += compilation->diagnostics;
      }
    }
    version.awaited_timestep = change_.at_timestep;
    if (replaces_snippet && !change_.is_trial)
      proposal.warnings += describe_new_columns(version.op);
    return version;
  }

 private:
  /// The version that the change replaces.
  wire::Version current() const {
    const uint64_t step = std::max(stream_.next_step, change_.at_step.value_or(0));
    wire::History history = stream_.history;
    if (change_.at_timestep) begin_awaited(history, step, *change_.at_timestep);
    return version_at(history, step);
  }

  /// The names of the columns that an operator stores, or nullopt if that is not known.
  std::optional<std::string> stored_columns(const wire::Operator& op) const {
    if (!stream_.layout) return std::nullopt;
    if (op.has_no_fields()) return "no columns";
    const Fit fit = try_operator(op, stream_.layout, strategy_, kernels_);
    if (!fit.compilation->ok()) return std::nullopt;
    return fmt::to_string(fmt::join(column_names(fit.compilation->output), ","));
  }

  /// A new snippet drops the old one's FIELDs and --fields, which is easily overlooked.
  std::string describe_new_columns(const wire::Operator& op) const {
    const std::optional<std::string> before = stored_columns(current().op);
    const std::optional<std::string> after = stored_columns(op);
    if (!before || !after || before == after) return "";
    return fmt::format("'{}' will store {} in place of {}\n", stream_.name, *after, *before);
  }

  std::shared_ptr<const jit::Compilation> compile(const wire::Operator& op) const {
    const auto cells =
        stream_.layout ? std::nullopt : jit::cells_named_in(op.source, stream_.arrays);
    // What the operator does to records, such as sorting them, has nothing to act on there.
    if (!cells) return prove(op, stream_.layout, strategy_, kernels_);
    wire::Operator for_cells = op;
    for_cells.transforms.clear();
    return prove(for_cells,
                 wire::packed_layout(cells->schema(), stream_.info.numeric_attribute_names()),
                 strategy_, kernels_);
  }

  wire::Version base() const {
    if (change_.undoes) {
      wire::History earlier = stream_.history;
      const wire::Version undone = current();
      std::erase_if(earlier, [&undone](const wire::Version& version) {
        return version == undone || version.first_step > undone.first_step ||
               version.awaited_timestep;
      });
      if (earlier.empty()) throw UsageError("there is nothing to undo, as nothing was changed");
      // Another version with the same first step has been replaced before it could run.
      const bool has_run = undone.first_step < stream_.next_step && undone.first_step > 0;
      return version_at(earlier, undone.first_step - (has_run ? 1 : 0));
    }
    if (!change_.to_version) return current();
    const auto found =
        std::ranges::find(stream_.history, *change_.to_version, &wire::Version::number);
    if (found != stream_.history.end()) return *found;
    throw UsageError(fmt::format("there is no version {}; the latest is {}", *change_.to_version,
                                 next_number(stream_.history) - 1));
  }

  void give_ranks(wire::Version& version, uint32_t first, uint32_t last) const {
    if (stream_.ranks > 0 && last >= stream_.ranks) {
      throw UsageError(
          fmt::format("there is no rank {}; the ranks are 0 to {}", last, stream_.ranks - 1));
    }
    std::erase_if(version.ranks,
                  [=](const auto& own) { return first <= own.first && own.last <= last; });
    version.ranks.push_back({first, last, change_.op.value()});
    if (change_.op->fields.empty()) version.ranks.back().op.fields = version.op.fields;
  }

  /// The value goes to each of the operators that declares the name.
  void set_parameter(const std::vector<wire::Operator*>& operators, const std::string& name,
                     const std::string& value) const {
    bool declared = false;
    for (wire::Operator* op : operators) {
      const auto compilation = compile(*op);
      if (std::ranges::count(compilation->parameters, name, &jit::Parameter::name) == 0) continue;
      op->parameters[name] = value;
      declared = true;
    }
    if (!declared) jit::bind(compile(*operators.front())->parameters, {{name, value}});
  }

  const Change& change_;
  const StreamState& stream_;
  wire::Strategy strategy_;
  KernelCache& kernels_;
};

/// Whether a change that names no stream is meant for this one. A snippet for records is not meant
/// for a stream that has only arrays.
bool concerns(const Change& change, const StreamState& stream) {
  return !change.op || !change.arrays.empty() || stream.layout || stream.arrays.empty() ||
         jit::cells_named_in(change.op->source, stream.arrays);
}

}  // namespace

Fit try_operator(const wire::Operator& op, const std::optional<wire::Layout>& layout,
                 wire::Strategy strategy, KernelCache& kernels) {
  const jit::KernelPlan plan{.op = op,
                             .layout = layout.value_or(wire::Layout{}),
                             .strategy = strategy,
                             .guess_columns = !layout};
  const auto compilation = kernels.vet(plan);
  if (!compilation->ok())
    return {compilation, "the operator is refused:\n" + compilation->diagnostics};
  Misfit misfit = jit::parameters_misfit(compilation->parameters, op.parameters);
  if (compilation->needs.lists_ids && !op.selection.contains("ids-from"))
    misfit = jit::listed_without_ids;
  const Transforms transforms(op.transforms);
  if (!layout) return {compilation, misfit};
  if (misfit.empty()) misfit = transforms.misfit(compilation->output);
  if (misfit.empty() && transforms.bonds)
    misfit = pair_columns_misfit(*compilation, layout->columns, compilation->output);
  if (misfit.empty() && !compilation->needs.is_empty()) {
    const wire::StepInfo info{.attributes =
                                  std::vector<wire::Attribute>(layout->attributes.size())};
    const jit::Arguments arguments = jit::bind(compilation->parameters, op.parameters);
    misfit = jit::RequiredFeatures(*kernels.kernel(plan), {0, info, arguments}).misfit();
  }
  return {compilation, misfit};
}

std::shared_ptr<const jit::Compilation> prove(const wire::Operator& op,
                                              const std::optional<wire::Layout>& layout,
                                              wire::Strategy strategy, KernelCache& kernels) {
  const Fit fit = try_operator(op, layout, strategy, kernels);
  refuse_misfit(fit.misfit);
  return fit.compilation;
}

Stack make_stack(const Schedule& schedule, KernelCache& kernels) {
  return {schedule, [&kernels](const wire::Operator& snippet) {
            if (!prove(snippet, std::nullopt, wire::Strategy::fused, kernels)->has_schedule) {
              throw UsageError(snippet.file +
                               " has no function of the form: SCHEDULE bool f(request q)");
            }
            return kernels.kernel({.op = snippet, .guess_columns = true});
          }};
}

Proposal propose(const Change& change, const std::vector<StreamState>& streams,
                 wire::Strategy strategy, KernelCache& kernels) {
  Proposal proposal;
  std::string refusals;
  for (const StreamState& stream : streams) {
    if (streams.size() > 1 && !concerns(change, stream)) continue;
    try {
      proposal.versions[stream.name] = Proposer(change, stream, strategy, kernels).make(proposal);
    } catch (const UsageError& error) {
      if (streams.size() == 1) throw;
      refusals += fmt::format("'{}' stays as it is: {}", stream.name, error.what());
      if (!refusals.ends_with('\n')) refusals += '\n';
    }
  }
  if (proposal.versions.empty())
    throw UsageError(refusals.empty() ? "no stream has records for the snippet" : refusals);
  proposal.warnings += refusals;
  return proposal;
}

}  // namespace jitstager::stager
