// jitstager-bench: the program that `jitstager bench` execs.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/bench/results.hpp"
#include "apps/cli/printing.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/file.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::apps {
namespace {

void print_rows(const Rows& rows, const Options& options) {
  Json entries = Json::array();
  std::vector<std::vector<std::string>> table = {
      {"case", "value", "quartiles", "unit", "baseline", "target", ""}};
  for (const Row& row : rows) {
    entries.push_back({{"case", row.name},
                       {"value", row.value},
                       {"quartiles", row.spread},
                       {"unit", row.unit},
                       {"baseline", row.baseline},
                       {"target", row.target},
                       {"met", row.met()}});
    table.push_back({row.name, fmt::format("{:.2f}", row.value),
                     row.spread ? fmt::format("{:.2f}", fmt::join(*row.spread, " to ")) : "",
                     row.unit, row.baseline ? format_seconds(*row.baseline / 1000) : "",
                     row.target ? fmt::to_string(*row.target) : "",
                     !row.target ? ""
                     : row.met() ? "met"
                                 : "MISSED"});
  }
  const std::string json = to_text({{"rows", entries}}, 2) + "\n";
  print(options.json ? json : format_table(table));
  if (!options.out.empty()) posix::publish_file(options.out, {json}, posix::Durability::visible);
}

}  // namespace
}  // namespace jitstager::apps

int main(int count, char** arguments) {
  using namespace jitstager::apps;
  return jitstager::exit_status_of([&] {
    const std::optional<Options> options = parse_options(count, arguments);
    if (!options) return 0;
    const std::map<std::string, Rows (*)(const Options&)> benchmarks = {
        {"faults", bench_faults},         {"feedback", bench_feedback},
        {"marshal", bench_marshal},       {"replay", bench_replay},
        {"scale", bench_scale},           {"schedule", bench_schedule},
        {"specialize", bench_specialize}, {"swap", bench_swap},
        {"apply", bench_apply},           {"metadata", bench_metadata},
        {"compactor", bench_compactor},   {"transforms", bench_transforms},
        {"peers", bench_peers},           {"ttd", bench_ttd}};
    jitstager::catch_interrupts();
    print_rows(benchmarks.at(options->bench.name)(*options), *options);
    return 0;
  });
}
