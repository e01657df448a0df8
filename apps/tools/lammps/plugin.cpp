#include "apps/tools/lammps/plugin.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <regex>

#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

namespace fs = std::filesystem;

/// From this release on, LAMMPS loads the plugins in LAMMPS_PLUGIN_PATH by itself.
constexpr int first_loading_release = 20220623;
constexpr const char* plugin_name = "smarttapplugin.so";

constexpr const char* trial_script = R"(
lattice sc 1
region box block 0 3 0 2 0 1
create_box 1 box
create_atoms 1 box
mass 1 2
pair_style zero 1
pair_coeff * *
compute energy all pe/atom
timestep 0.25
reset_timestep 1230
run 4
smarttap_check
)";

/// The directory that has lammps.h, given that or an installation, a source tree or a wheel.
std::optional<Path> headers_in(const Path& root) {
  for (const char* inside : {"", "src", "lammps", "include/lammps", "lammps/include/lammps"}) {
    if (fs::exists(root / inside / "pointers.h")) return fs::canonical(root / inside);
  }
  return std::nullopt;
}

std::optional<Path> headers_beside(const Path& binary) {
  const Path directory = fs::canonical(binary).parent_path();
  std::vector<Path> roots{directory, directory.parent_path()};
  for (const Path& python : posix::list_directory(directory.parent_path() / "lib")) {
    if (python.filename().string().starts_with("python")) roots.push_back(python / "site-packages");
  }
  for (const Path& root : roots) {
    if (auto found = headers_in(root)) return found;
  }
  return std::nullopt;
}

/// The release's date as in LammpsBinary, from a source tree's version.h or from the pkg-config
/// file of an installation. It is 0 if there is neither.
int date_of_headers(const Path& headers) {
  if (fs::exists(headers / "version.h"))
    return lammps_date(posix::read_file(headers / "version.h"));
  for (const char* inside :
       {"pkgconfig", "lib/pkgconfig", "lib64/pkgconfig", "lib/x86_64-linux-gnu/pkgconfig"}) {
    for (const Path& file : posix::list_directory(headers / "../.." / inside)) {
      if (!file.filename().string().starts_with("liblammps")) continue;
      const std::string text = posix::read_file(file);
      std::smatch parts;
      if (std::regex_search(text, parts, std::regex(R"(Version: (\d{4})\.(\d\d?)\.(\d\d?))")) ||
          std::regex_search(text, parts, std::regex(R"(Version: (\d{4})(\d\d)(\d\d))")))
        return std::stoi(parts[1]) * 10000 + std::stoi(parts[2]) * 100 + std::stoi(parts[3]);
    }
  }
  return 0;
}

/// The size of MPI's handles decides where the members of LAMMPS's classes lie. They are pointers
/// in Open MPI, and `int` in MPICH's family and the stubs. The plugin's one MPI call is made only
/// on several ranks, so a serial LAMMPS need not have it.
std::string mpi_header_for(const LammpsBinary& binary) {
  const bool is_open_mpi = binary.mpi.find("Open MPI") != std::string::npos;
  return fmt::format(
      "#pragma once\ntypedef {0} MPI_Comm;\ntypedef {0} MPI_Datatype;\ntypedef {0} MPI_Op;\n"
      "typedef {0} MPI_Request;\n"
      "extern \"C\" [[gnu::weak]] int MPI_Bcast(void*, int, MPI_Datatype, int, MPI_Comm);\n"
      "extern \"C\" [[gnu::weak]] char ompi_mpi_byte[];\n#define MPI_BYTE {1}\n",
      is_open_mpi ? "void*" : "int", is_open_mpi ? "ompi_mpi_byte" : "0x4c00010d");
}

std::optional<Path> find_compiler() {
  const char* chosen = std::getenv("CXX");
  if (chosen != nullptr && *chosen != '\0') return posix::find_program(chosen);
  for (const char* name : {"c++", "g++", "clang++", "clang++-19"}) {
    if (auto found = posix::find_program(name)) return found;
  }
  return std::nullopt;
}

std::string first_error(const std::string& output) {
  const size_t line_start =
      output.rfind('\n', std::min(output.find("error"), output.find("ERROR")));
  const std::string rest = output.substr(line_start + 1);
  return rest.substr(0, std::min<size_t>(rest.find('\n'), 300));
}

class PluginBuilder {
 public:
  PluginBuilder(const LammpsBinary& binary, Path headers)
      : binary_(binary), headers_(std::move(headers)) {
    for (const char* folder : {"share/jitstager/lammps", "share/jitstager/lammps-plugin"}) {
      for (const Path& file : posix::list_directory(posix::installed_path(folder)))
        sources_[file.filename()] = posix::read_file(file);
    }
    sources_["mpi.h"] = mpi_header_for(binary);
  }

  /// A hash of all that the plugin depends on.
  std::string key() const {
    std::string all =
        binary_.path.string() + binary_.version + binary_.mpi +
        binary_.help.substr(std::min(binary_.help.find("Compiler:"), binary_.help.size())) +
        library_directory_.string();
    for (const auto& [name, text] : sources_) all += text;
    for (const char* name : {"lammps.h", "atom.h", "fix.h", "compute.h", "modify.h", "domain.h"})
      all += posix::read_file(headers_ / name);
    return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
  }

  /// Puts a plugin that has passed its trial into `directory`, or returns why there is none.
  std::string build(const Path& directory) const {
    const std::optional<Path> compiler = find_compiler();
    if (!compiler) return "there is no C++ compiler; put one on PATH, or name it in $CXX";
    const ScratchDirectory scratch(directory.parent_path());
    std::string unit;
    for (const auto& [name, text] : sources_) {
      posix::publish_file(scratch.path() / name, {text}, posix::Durability::visible);
      if (name.ends_with(".cpp")) unit += "#include \"" + name + "\"\n";
    }
    posix::publish_file(scratch.path() / "unit.cc", {unit}, posix::Durability::visible);
    const ProgramOutput compiled = run_alone({fs::absolute(*compiler),
                                              "-std=c++17",
                                              "-O2",
                                              "-ffp-contract=off",
                                              "-shared",
                                              "-fPIC",
                                              "-w",
                                              "-D" + binary_.integer_sizes,
                                              "-I",
                                              scratch.path(),
                                              "-I",
                                              headers_,
                                              "-I",
                                              posix::installed_path("include"),
                                              scratch.path() / "unit.cc",
                                              "-o",
                                              scratch.path() / plugin_name,
                                              "-L",
                                              library_directory_,
                                              "-lsmarttap",
                                              "-Xlinker",
                                              "-rpath",
                                              "-Xlinker",
                                              library_directory_,
                                              "-Wl,-z,nodelete"});
    if (compiled.status != 0) {
      return fmt::format("the fix does not compile with the headers in {} ({})", headers_.string(),
                         first_error(compiled.text));
    }
    if (const std::string failure = try_out(scratch.path()); !failure.empty()) {
      return fmt::format("the headers in {} do not match it: a plugin built on them {}",
                         headers_.string(), failure);
    }
    fs::create_directories(directory);
    fs::rename(scratch.path() / plugin_name, directory / plugin_name);
    return "";
  }

 private:
  /// Loads the plugin in a LAMMPS of its own, where a crash does no harm.
  std::string try_out(const Path& directory) const {
    posix::publish_file(directory / "in.trial", {trial_script}, posix::Durability::visible);
    const ProgramOutput trial =
        run_alone({binary_.path, "-in", directory / "in.trial", "-log", "none"},
                  {{"LAMMPS_PLUGIN_PATH", directory},
                   {"JITSTAGER_LAMMPS_TAP", "every 2\ncolumn id\ncolumn c_energy\n"}});
    if (trial.status == 0 && trial.text.find("The plugin matches") != std::string::npos) return "";
    if (trial.status > 128) return "crashes";
    return "fails (" + first_error(trial.text) + ")";
  }

  const LammpsBinary& binary_;
  const Path headers_;
  const Path library_directory_ = posix::installed_path("lib");
  std::map<std::string, std::string> sources_;
};

std::string how_to_get_headers(const LammpsBinary& binary) {
  return fmt::format(
      "give --headers with the source of its release, or with DIR after `pip install --no-deps "
      "--target DIR 'lammps=={}.{}.{}.*'`",
      binary.date / 10000, binary.date / 100 % 100, binary.date % 100);
}

}  // namespace

Plugin find_or_build_plugin(const LammpsBinary& binary, const Path& headers, bool is_one_of_many) {
  if (!binary.has_plugin_package || binary.date < first_loading_release)
    return {.why_not = "a plugin needs a LAMMPS from 23 Jun 2022 on, built with -DPKG_PLUGIN=on"};
  const std::optional<Path> found =
      headers.empty() ? headers_beside(binary.path) : headers_in(headers);
  if (!found) {
    return {.why_not = fmt::format("there are no C++ headers of LAMMPS {}; {}",
                                   headers.empty() ? "beside it" : "in " + headers.string(),
                                   how_to_get_headers(binary))};
  }
  if (const int date = date_of_headers(*found); date != binary.date) {
    const std::string release = date == 0 ? "an unknown release"
                                          : fmt::format("the release of {}-{:02}-{:02}",
                                                        date / 10000, date / 100 % 100, date % 100);
    return {.why_not = fmt::format("the headers in {} are of {}; {}", found->string(), release,
                                   how_to_get_headers(binary))};
  }
  const PluginBuilder builder(binary, *found);
  const Path directory = lammps_cache() / builder.key();
  if (fs::exists(directory / plugin_name)) return {directory};
  const std::string failure = once_per_job(
      builder.key() + ".failure", is_one_of_many ? 60 : 0,
      [&] { return fs::exists(directory / plugin_name) ? "" : builder.build(directory); });
  return failure.empty() ? Plugin{directory} : Plugin{.why_not = failure};
}

posix::Environment variables_to_load(const Path& plugin_directory) {
  const char* others = std::getenv("LAMMPS_PLUGIN_PATH");
  return {{"LAMMPS_PLUGIN_PATH",
           (others != nullptr ? std::string(others) + ":" : "") + plugin_directory.string()}};
}

}  // namespace jitstager::apps
