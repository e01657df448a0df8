#include "apps/cli/builtin.hpp"

#include <regex>

#include "formats/posix/error.hpp"
#include "formats/wire/data/schema.hpp"

namespace jitstager::apps {
namespace {

constexpr std::string_view box =
#include <box.c.inc>
    ;
constexpr std::string_view sample =
#include <sample.c.inc>
    ;
constexpr std::string_view slab =
#include <slab.c.inc>
    ;
constexpr std::string_view tails =
#include <tails.c.inc>
    ;

/// A PARAM is a number, so a column is chosen in the source.
void choose_column(wire::Operator& op) {
  constexpr std::string_view definition = "#define COLUMN ";
  const size_t line = op.source.find(definition);
  if (line == std::string::npos || !op.parameters.contains("column")) return;
  const std::string column = op.parameters.extract("column").mapped();
  if (column.size() > wire::max_name_size ||
      !std::regex_match(column, std::regex(R"([A-Za-z]\w*(\[\d+\])?)"))) {
    throw UsageError("--set column=" + column +
                     " must name a column as a snippet would, such as c_pe or c_stress[1]");
  }
  const size_t start = line + definition.size();
  op.source.replace(start, op.source.find('\n', start) - start, column);
}

}  // namespace

void load_builtin(wire::Operator& op) {
  const std::map<std::string, std::string_view> sources = {
      {"box", box}, {"plane", slab}, {"sample", sample}, {"slab", slab}, {"tails", tails}};
  const std::string name = op.file.substr(op.file.find(':') + 1);
  if (!sources.contains(name)) {
    std::vector<std::string> names;
    names.reserve(sources.size());
    for (const auto& [known, source] : sources) names.push_back(known);
    throw UsageError("there is no " + op.file + ". " + wire::suggest(name, names));
  }
  op.source = sources.at(name);
  choose_column(op);
}

}  // namespace jitstager::apps
