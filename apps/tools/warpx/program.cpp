#include "apps/tools/warpx/program.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "apps/tools/launch/mpi_job.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

/// It loads only our package from that folder, as the packages beside it may be another Python's.
constexpr const char* python_start = R"(import importlib.util, sys
spec = importlib.util.spec_from_file_location("jitstager", sys.argv[1])
sys.modules["jitstager"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["jitstager"])
from jitstager._warpx import main
main(sys.argv[2]))";

Path python_package() {
  // These are for an installation, the build's tree and a wheel.
  for (const Path& folder : {Path(JITSTAGER_PYTHON_DIR) / "jitstager",
                             Path("lib/python3/dist-packages/jitstager"), Path()}) {
    if (Path start = posix::installed_path(folder / "__init__.py"); exists(start)) return start;
  }
  throw UsageError("this JITStager was installed without its Python package; give --binary");
}

/// The lines of a failed program's output that say why.
std::string cause_in(const std::string& output) {
  std::string cause;
  std::string last;
  for (const std::string& line : split(output, '\n')) {
    if (!line.empty()) last = line;
    if (line.starts_with("### ERROR") || (line.starts_with("#  ") && !cause.empty()) ||
        line.find("Error: ") != std::string::npos || line.find("what():") != std::string::npos ||
        line.find("amrex::Abort") != std::string::npos)
      cause.append(" ").append(trimmed(line.substr(line.find_first_not_of('#'))));
  }
  return trimmed(cause.empty() ? last : cause).substr(0, 600);
}

std::string empty_deck(const std::string& dims) {
  const bool is_radial = dims.starts_with('R');
  const size_t axes = dims == "3" ? 3 : dims == "2" || dims == "RZ" ? 2 : 1;
  const auto each = [axes](const std::string& value, const std::string& first = "") {
    std::string text = first.empty() ? value : first;
    for (size_t axis = 1; axis < axes; ++axis) text.append(" ").append(value);
    return text;
  };
  return fmt::format(
      "max_step = 0\ngeometry.dims = {}\namr.max_level = 0\namr.n_cell = {}\ngeometry.prob_lo = "
      "{}\n"
      "geometry.prob_hi = {}\nboundary.field_lo = {}\nboundary.field_hi = {}\n"
      "diagnostics.diags_names = trial\ntrial.diag_type = Full\ntrial.intervals = 1\n",
      dims, each("16"), each("0"), each("1"), each("pec", is_radial ? "none" : ""), each("pec"));
}

}  // namespace

std::vector<std::string> engine_keys(const std::string& diagnostic) {
  std::vector<std::string> keys{"format=openpmd",
                                "openpmd_backend=bp5",
                                "openpmd_encoding=f",
                                "adios2_engine.type=plugin",
                                "adios2_engine.parameters.PluginName=smarttap",
                                "adios2_engine.parameters.PluginLibrary=smarttap_adios2",
                                "adios2_engine.parameters.WholeTiles=true"};
  for (std::string& key : keys) key = fmt::format("{}.{}", diagnostic, key);
  return keys;
}

posix::Environment engine_variables() {
  const char* others = std::getenv("ADIOS2_PLUGIN_PATH");
  // Without the second, openPMD-api refuses an engine that it does not know.
  return {{"ADIOS2_PLUGIN_PATH", posix::installed_path("lib").string() +
                                     (others != nullptr ? std::string(":") + others : "")},
          {"OPENPMD_ADIOS2_PRETEND_ENGINE", "bp5"}};
}

WarpxProgram::WarpxProgram(const WarpxOptions& options, std::string dims)
    : dims_(std::move(dims)), is_tried_(!options.attach) {
  const auto find = [this](const std::string& name) {
    const std::optional<Path> found = posix::find_program(name);
    if (found) path_ = std::filesystem::absolute(*found);
    return found.has_value();
  };
  if (!options.binary.empty()) {
    if (!find(options.binary))
      throw UsageError("--binary names " + options.binary + ", which is no program");
    return;
  }
  if (options.attach && options.python.empty())
    throw UsageError("--attach needs --python or --binary");
  const std::string python = options.python.empty() ? "python3" : options.python;
  const std::string obstacle = find(python) ? try_python() : "it is no program";
  if (obstacle.empty()) return;
  if (!options.python.empty())
    throw UsageError(fmt::format("{} cannot run WarpX: {}", python, obstacle));
  std::string binary = "warpx." + dims_ + (dims_.size() == 1 ? "d" : "");
  std::ranges::transform(binary, binary.begin(), [](unsigned char c) { return std::tolower(c); });
  is_python_ = false;
  if (find(binary)) return;
  throw UsageError(fmt::format(
      "there is no {} on PATH, and python3 cannot run WarpX ({}); give --python or --binary",
      binary, obstacle));
}

std::string WarpxProgram::try_python() {
  is_python_ = can_read_in_place_ = true;
  if (!is_tried_) return "";
  const ProgramOutput said = run_alone(command({}));
  if (said.status != 0) {
    can_read_in_place_ = false;
    return cause_in(said.text);
  }
  has_mpi_ = mentions(said.text, "has_mpi");
  can_read_in_place_ = mentions(said.text, "can_read_in_place");
  return "";
}

void WarpxProgram::try_engine(const std::string& need) {
  if (!exists(posix::installed_path("lib/libsmarttap_adios2.so"))) {
    throw UsageError(
        fmt::format("{}, but this JITStager was built without ADIOS2 2.12. Build it with "
                    "-DADIOS2_DIR=PREFIX/lib/cmake/adios2, "
                    "where PREFIX has WarpX's own ADIOS2",
                    need));
  }
  if (!is_tried_) return;
  const ScratchDirectory scratch;
  std::vector<std::string> arguments = engine_keys("trial");
  arguments.insert(arguments.begin(), scratch.path() / "inputs");
  posix::publish_file(arguments[0], {empty_deck(dims_)}, posix::Durability::visible);
  const ProgramOutput said = run_alone(command(arguments), engine_variables());
  has_mpi_ = said.text.find("MPI initialized") != std::string::npos;
  // The engine says so when it finds no run to join.
  if (said.status == 0 && said.text.find("JITSTAGER_OUT is not set") != std::string::npos) return;
  if (!mentions(said.text, "AMReX") && !mentions(said.text, "amrex"))
    throw UsageError(fmt::format("{} is no WarpX that runs here. It says: {}", path_.string(),
                                 cause_in(said.text)));
  throw UsageError(
      fmt::format("{}. For that, {} must be built for geometry.dims = {}, with openPMD and ADIOS2 "
                  "2.12, but in a trial it says: {}",
                  need, path_.string(), dims_, cause_in(said.text)));
}

std::vector<std::string> WarpxProgram::command(const std::vector<std::string>& arguments,
                                               const Json& in_place) const {
  if (is_python_)
    return {path_, "-c", python_start, python_package(),
            to_text({{"dims", dims_}, {"arguments", arguments}, {"in_place", in_place}})};
  std::vector<std::string> words = arguments;
  words.insert(words.begin(), path_);
  return words;
}

}  // namespace jitstager::apps
