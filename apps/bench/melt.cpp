#include "apps/bench/melt.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <regex>
#include <sstream>

#include "apps/bench/programs.hpp"
#include "apps/bench/tapped_run.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr double density = 0.8442;

/// Reads a listing of the threads' schedstat files. The thread that has used the most CPU time is
/// taken to be the simulation's.
Melt::CpuSeconds cpu_seconds(const Path& listing) {
  std::istringstream lines(posix::read_file(listing));
  Times seconds;
  for (std::string line; std::getline(lines, line);) seconds.push_back(std::stod(line) / 1e9);
  std::ranges::sort(seconds, std::greater());
  return {seconds.at(0), std::reduce(seconds.begin() + 1, seconds.end())};
}

}  // namespace

bool Melt::is_available() {
  if (std::filesystem::exists(posix::installed_path("libexec/jitstager-lammps"))) return true;
  warn("LAMMPS is left out, as this build has none");
  return false;
}

double Melt::side() const { return cells_ * std::cbrt(4 / density); }

Melt::Words Melt::options_for(const std::string& op) const {
  const std::map<std::string, Words> operators = {
      {"plain", {}},
      {"box-filtered",
       {"-f", "builtin:box", "--set", "xlo=0", "--set", fmt::format("xhi={}", side() / 10)}},
      {"tagged", {"--tag", "x,y,z"}},
      {"sampled", {"-f", "builtin:tails", "--set", "column=vx"}}};
  return operators.at(op);
}

std::string Melt::metered(const std::string& commands) const {
  const auto list_threads = [this](const char* name) {
    return fmt::format("shell \"cat /proc/$PPID/task/*/schedstat > '{}'\"\n", path(name).string());
  };
  return list_threads("before") + commands + "\n" + list_threads("after");
}

Melt::CpuSeconds Melt::metered_seconds() const {
  const CpuSeconds before = cpu_seconds(path("before"));
  const CpuSeconds after = cpu_seconds(path("after"));
  return {after.simulation - before.simulation, after.other_threads - before.other_threads};
}

Path Melt::write_script(const std::string& commands) const {
  const std::string script = fmt::format(
      "lattice fcc {0}\nregion box block 0 {1} 0 {1} 0 {1}\ncreate_box 1 box\ncreate_atoms 1 box\n"
      "mass 1 1\nvelocity all create 1.44 87287 loop geom\npair_style lj/cut 2.5\npair_coeff 1 1 1 "
      "1\n"
      "neigh_modify every 20 delay 0 check no\nthermo_style custom step\n{2}\n",
      density, cells_, commands);
  posix::publish_file(path("in.melt"), {script}, posix::Durability::visible);
  return path("in.melt");
}

void Melt::run_untapped(const std::string& commands, const Path& program) {
  const Words words{program, "-in",     write_script(commands), "-log",
                    "none",  "-screen", path("screen")};
  if (posix::Child(local_mpi_job(1, words, scratch_)).wait() != 0)
    throw Error(program.string() + " has failed");
}

void Melt::run(const std::string& commands, Words options) {
  options.insert(options.begin(), "lammps");
  options.insert(options.end(), {"--overwrite", "-o", path("out"), "--", "-in",
                                 write_script(commands), "-log", "none"});
  run_jitstager(options, path("screen"), posix::File(path("log"), O_WRONLY | O_CREAT).name());
}

Times Melt::section(const std::string& name) const {
  const std::string screen = posix::read_file(path("screen"));
  const std::regex line(name + " *\\| *(\\S+)");
  Times times;
  for (std::sregex_iterator found(screen.begin(), screen.end(), line), end; found != end; ++found)
    times.push_back(std::stod((*found)[1]));
  if (times.empty()) throw Error("LAMMPS gave no timing");
  return times;
}

std::vector<files::StepSummary> Melt::steps(const std::string& stream) const {
  return journalled_steps(path("out"), stream);
}

}  // namespace jitstager::apps
