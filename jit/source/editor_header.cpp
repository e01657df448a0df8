#include "jit/source/editor_header.hpp"

#include <fmt/format.h>

#include "jit/source/record_model.hpp"

namespace jitstager::jit {
namespace {

constexpr std::string_view form =
#include <editor_header.h.in.inc>
    ;

}  // namespace

std::string write_editor_header(const wire::Layout& layout) {
  const RecordModel model(layout);
  std::string declarations = model.declarations();
  for (const RecordModel::Member& member : model.members())
    declarations += fmt::format("#define RECORD_HAS_{} 1\n", member.name);
  constexpr std::string_view mark = "@DECLARATIONS@\n";
  return std::string(form).replace(form.find(mark), mark.size(), declarations);
}

}  // namespace jitstager::jit
