#include "apps/bench/melt.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <cmath>
#include <regex>

#include "apps/bench/tapped_run.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

constexpr double density = 0.8442;

}  // namespace

bool Melt::is_available() {
  if (std::filesystem::exists(posix::installed_path("libexec/jitstager-lammps"))) return true;
  warn("LAMMPS is left out, as this build has none");
  return false;
}

double Melt::side() const { return cells_ * std::cbrt(4 / density); }

void Melt::run(const std::string& commands, Words options) {
  const std::string script = fmt::format(
      "lattice fcc {0}\nregion box block 0 {1} 0 {1} 0 {1}\ncreate_box 1 box\ncreate_atoms 1 box\n"
      "mass 1 1\nvelocity all create 1.44 87287 loop geom\npair_style lj/cut 2.5\npair_coeff 1 1 1 "
      "1\n"
      "neigh_modify every 20 delay 0 check no\nthermo_style custom step\n{2}\n",
      density, cells_, commands);
  posix::publish_file(path("in.melt"), {script}, posix::Durability::visible);
  options.insert(options.begin(), "lammps");
  options.insert(options.end(),
                 {"--overwrite", "-o", path("out"), "--", "-in", path("in.melt"), "-log", "none"});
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
