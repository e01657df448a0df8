#include "jit/block_pass.hpp"

#include "jit/default_arithmetic.hpp"
#include "jit/remembering.hpp"
#include "jit/summarise.hpp"

namespace jitstager::jit {
namespace {

/// Writes the two halves of the key that decides ties in top(): the id, or without ids the record's
/// place in the step.
void write_tie_order(const BlockPass& pass, const wire::Table& sides) {
  const std::optional<uint32_t> order = pass.kernel.compilation().needs.tie_order();
  if (!order) return;
  const std::optional<size_t> id = find_column(pass.raw.schema, "id");
  const auto write = [&](const auto& key_of_row) {
    for (uint64_t row = 0; row < sides.rows; ++row) {
      const uint64_t key = key_of_row(row);
      sides.values<double>(*order)[row] = static_cast<uint32_t>(key >> 32);
      sides.values<double>(*order + 1)[row] = static_cast<uint32_t>(key);
    }
  };
  visit_type(id ? pass.raw.schema[*id].type : wire::Type::text, [&]<class Value>(Value) {
    if constexpr (std::is_floating_point_v<Value>) {
      write([&](uint64_t row) { return features::key_of(pass.raw.at<Value>(*id, row) + 0.0); });
    } else if constexpr (std::is_integral_v<Value>) {
      write([&](uint64_t row) {
        return static_cast<uint64_t>(pass.raw.at<Value>(*id, row)) ^
               uint64_t { std::is_signed_v<Value> } << 63;
      });
    } else {
      write([&](uint64_t row) { return (uint64_t{pass.rank} << 40) + row; });
    }
  });
}

void mark_top(const BlockPass& pass, const GivenValue& word, const wire::Table& sides,
              std::vector<double>& marks) {
  const auto& values = pass.setup.prepared->feature_set.values;
  const auto keys = keys_of_cut(pass.setup.required.items[word.feature].key);
  const double least = values.at(keys[0]);
  const std::pair last_tie(values.at(keys[1]), values.at(keys[2]));
  const uint32_t order = pass.kernel.compilation().needs.tie_order().value();
  for (uint64_t row = 0; row < sides.rows; ++row) {
    const double value = sides.values<double>(word.subject)[row];
    marks[row] = value > least || (value == least &&
                                   std::pair(sides.values<double>(order)[row],
                                             sides.values<double>(order + 1)[row]) <= last_tie)
                     ? 1
                     : 0;
  }
}

/// What --whole groups by. A real that is no whole number counts by its bits, and NaN as 0.
std::vector<uint64_t> whole_keys_of(const wire::Table& raw, const std::string& name) {
  const size_t column = find_column(raw.schema, name).value();
  std::vector<uint64_t> keys = integers_of(raw, column);
  for (uint64_t row = 0; is_float(raw.schema[column].type) && row < raw.rows; ++row) {
    const double value = raw.number(column, row);
    const bool is_whole = value == std::floor(value) && std::abs(value) < 0x1p63;
    if (!std::isnan(value))
      keys[row] = is_whole ? static_cast<uint64_t>(static_cast<int64_t>(value))
                           : std::bit_cast<uint64_t>(value);
  }
  return keys;
}

}  // namespace

features::Summary BlockPass::run(Progress& progress) const {
  const DefaultArithmetic arithmetic;
  const Compilation& compilation = kernel.compilation();
  const FeatureUses& needs = compilation.needs;
  KernelContext context = setup.context(step, info);
  std::optional<Remembering> remembering;
  if (needs.remembers()) remembering.emplace(raw);
  if (setup.pass == features::Pass::ids) {
    // The summary is of no records, and so only has the form of the others.
    const wire::Table sides = run_kernel(context, raw.slice(0, 0), progress);
    features::Summary summary = summarise(compilation, setup, sides, 0, std::move(progress.sites));
    summary.remembered = {remembering->update({})};
    progress.records_in += raw.rows;
    return summary;
  }

  std::vector<std::vector<double>> given(needs.given.size(), std::vector<double>(raw.rows));
  std::vector<const double*> columns(given.size());
  std::ranges::transform(given, columns.begin(), [](const auto& column) { return column.data(); });
  context.given = columns;
  const auto present_values = [&] {
    KernelContext summarising = context;
    summarising.only_summarises = true;
    Progress ignored;
    return run_kernel(summarising, raw, ignored);
  };
  if (remembering) {
    const features::RememberedTable nothing;
    remembering->recall(needs, setup, info.box, remembered != nullptr ? *remembered : nothing,
                        present_values(), given);
  }
  if (needs.tie_order() && !context.only_summarises) {
    const wire::Table sides = present_values();
    write_tie_order(*this, sides);
    for (size_t g = 0; g < given.size(); ++g) {
      if (needs.given[g].kind == GivenValue::Kind::top)
        mark_top(*this, needs.given[g], sides, given[g]);
    }
  }
  const std::vector<uint64_t> keys =
      needs.whole.empty() ? std::vector<uint64_t>() : whole_keys_of(raw, needs.whole);
  if (!needs.whole.empty() && setup.pass == features::Pass::final) {
    const features::IdSet& joined = setup.prepared->feature_set.whole_keys.value();
    // The records of a molecule often follow each other.
    std::vector<double>& marks = given.back();
    for (size_t row = 0; row < keys.size(); ++row)
      marks[row] = row > 0 && keys[row] == keys[row - 1] ? marks[row - 1]
                   : joined.contains(keys[row])          ? 1
                                                         : 0;
  }

  const uint64_t kept_earlier = progress.kept;
  const wire::Table sides = run_kernel(context, raw, progress);
  const uint64_t kept = progress.kept - kept_earlier;
  write_tie_order(*this, sides);
  features::Summary summary = summarise(compilation, setup, sides, kept, std::move(progress.sites));
  const std::span<const uint64_t> kept_rows =
      needs.kept_rows() ? std::span(sides.values<uint64_t>(*needs.kept_rows()), kept)
                        : std::span<uint64_t>();
  if (remembering && setup.pass == features::Pass::final)
    summary.remembered = {remembering->update(kept_rows)};
  if (!needs.whole.empty()) {
    std::vector<uint64_t> of_kept;
    for (const uint64_t row : kept_rows) {
      if (keys[row] != 0) of_kept.push_back(keys[row]);
    }
    summary.whole_keys = {features::IdSet(of_kept)};
  }
  return summary;
}

}  // namespace jitstager::jit
