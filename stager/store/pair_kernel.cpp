#include "stager/store/pair_kernel.hpp"

#include <fmt/format.h>

#include "formats/posix/error.hpp"
#include "stager/store/agree.hpp"

namespace jitstager::stager {
namespace {

std::optional<size_t> stored_as(const wire::Column& column, const wire::Schema& stored) {
  const std::optional<size_t> found = find_column(stored, column.name);
  return found && stored[*found].type == column.type ? found : std::nullopt;
}

/// The rest of the snippet must still compile, so the record keeps the columns that are not stored,
/// as constants.
wire::Layout layout_for(const wire::Schema& input, const files::StepHeader& header) {
  wire::Schema columns = input;
  for (const wire::Column& column : header.schema) {
    const bool is_coordinate = column.name == "x" || column.name == "y" || column.name == "z";
    if (is_coordinate && !find_column(input, column.name)) columns.push_back(column);
  }
  wire::Layout layout = packed_layout(columns, header.info.numeric_attribute_names());
  for (size_t c = 0; c < columns.size(); ++c) {
    if (!stored_as(columns[c], header.schema)) layout.access[c].stride = 0;
  }
  return layout;
}

}  // namespace

Misfit pair_columns_misfit(const jit::Compilation& compilation, const wire::Schema& input,
                           const wire::Schema& stored) {
  for (const std::string& name : compilation.pair_columns.value_or(std::vector<std::string>())) {
    const std::optional<size_t> given = find_column(input, name);
    if (given ? stored_as(input[*given], stored) : find_column(stored, name)) continue;
    return fmt::format(
        "PAIR reads '{}', which is not stored as it came; it runs at the stagers, on what is kept",
        name);
  }
  return {};
}

PairJudge make_pair_judge(Communicator& communicator, const files::StepHeader& header,
                          const wire::Schema& input, const Launch& launch, KernelCache& kernels,
                          wire::Faults& faults) {
  if (header.version.op.source.find("PAIR") == std::string::npos || header.summary.records_out == 0)
    return {};
  const jit::KernelPlan plan{header.version.op, layout_for(input, header)};
  std::shared_ptr<const jit::Kernel> kernel;
  jit::Arguments arguments;
  agree(communicator, [&] {
    const auto compilation = kernels.compile(plan);
    if (!compilation->ok()) throw Error("PAIR does not fit the step:\n" + compilation->diagnostics);
    refuse_misfit(pair_columns_misfit(*compilation, input, header.schema));
    if (!compilation->pair_columns) return;
    kernel = kernels.kernel(plan);
    arguments = jit::bind(compilation->parameters, header.summary.parameters);
    arguments.resize(compilation->arguments.size());
  });
  if (!kernel) return {};
  return [&, kernel, arguments, columns = plan.layout.columns](const wire::Table& records,
                                                               const wire::Table& pairs) {
    static constexpr wire::Text zeros;
    std::vector<const char*> arrays(columns.size(), zeros.bytes.data());
    for (size_t c = 0; c < columns.size(); ++c) {
      if (const auto stored = stored_as(columns[c], records.schema))
        arrays[c] = records.columns[*stored];
    }
    std::vector<unsigned char> accepted;
    wire::Faults own;
    agree(communicator, [&] {
      accepted = kernel->judge_pairs({header.summary.step, header.info, arguments}, arrays, pairs,
                                     launch.cook_time_limit.value_or(INFINITY), own);
    });
    for (const wire::Faults& theirs : communicator.gather(own)) faults.append(theirs);
    return accepted;
  };
}

}  // namespace jitstager::stager
