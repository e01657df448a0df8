#include "stager/store/weights.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"
#include "jit/source/only_weight.hpp"
#include "stager/cook/cook.hpp"
#include "stager/store/agree.hpp"
#include "stager/transform/context.hpp"

namespace jitstager::stager {
namespace {

std::shared_ptr<const jit::Compilation> compiled(const jit::KernelPlan& plan,
                                                 KernelCache& kernels) {
  auto compilation = kernels.compile(plan);
  if (!compilation->ok())
    throw Error("the bins need WEIGHT, which does not fit the step:\n" + compilation->diagnostics);
  return compilation;
}

/// The input's columns, and the coordinates that were worked out from them and stored.
wire::Schema columns_offered(wire::Schema input, const wire::Schema& stored,
                             const std::vector<std::string>& made) {
  for (const wire::Column& column : stored) {
    const bool is_coordinate = column.name == "x" || column.name == "y" || column.name == "z";
    if (is_coordinate && !find_column(input, column.name) &&
        std::ranges::count(made, column.name) == 0)
      input.push_back(column);
  }
  return input;
}

std::optional<std::vector<double>> own_weights(const files::StepHeader& header,
                                               const wire::Schema& input, const wire::Table& stored,
                                               const Launch& launch, KernelCache& kernels) {
  wire::Operator op = header.version.op;
  const std::vector<std::string> made =
      compiled(plan_for_packed(op, input, header.info, launch.taps.strategy), kernels)->new_columns;
  const auto is_made = [&made](const std::string& name) {
    return std::ranges::count(made, name) > 0;
  };

  op.fields = {jit::only_weight};
  op.tags.clear();
  const wire::Schema offered = columns_offered(input, stored.schema, made);
  const jit::KernelPlan plan = plan_for_packed(op, offered, header.info, wire::Strategy::fused);
  const auto compilation = compiled(plan, kernels);
  if (compilation->output.empty()) return std::nullopt;
  const std::string& function = compilation->output[0].name;
  if (is_made(function)) return numbers_of(stored, function);

  // The columns that WEIGHT does not read are never touched, and so need no values.
  wire::Table records{offered, stored.rows, std::vector<char*>(offered.size())};
  for (const std::string& name : compilation->columns_read) {
    const auto from = find_column(stored.schema, name);
    const auto to = find_column(offered, name);
    if (!from || !to || is_made(name)) {
      throw Error(fmt::format(
          "the bins need WEIGHT, which reads '{}', and that is not stored as it came; store it, or "
          "store the weight itself by writing WEIGHT FIELD before '{}'",
          name, function));
    }
    records.columns[*to] = stored.columns[*from];
  }
  const jit::Arguments arguments = jit::bind(compilation->parameters, header.summary.parameters);
  jit::Progress progress;
  const wire::Table weights =
      kernels.kernel(plan)->cook({header.summary.step, header.info, arguments}, records, progress,
                                 launch.cook_time_limit.value_or(INFINITY));
  if (progress.faults.count > 0) {
    throw Error(fmt::format("the bins need WEIGHT, which faults at {} line {}: {}", op.file,
                            progress.faults.line, describe(progress.faults.kind)));
  }
  return numbers_of(weights, function);
}

}  // namespace

std::optional<std::vector<double>> weigh(Communicator& communicator,
                                         const files::StepHeader& header, const wire::Schema& input,
                                         const wire::Table& stored, const Launch& launch,
                                         KernelCache& kernels) {
  if (header.version.op.source.find("WEIGHT") == std::string::npos) return std::nullopt;
  std::optional<std::vector<double>> weights;
  agree(communicator, [&] { weights = own_weights(header, input, stored, launch, kernels); });
  return weights;
}

}  // namespace jitstager::stager
