#include "apps/tools/lammps/binary.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <regex>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "jit/cache.hpp"

namespace jitstager::apps {
namespace {

/// The ranks of one job start within this many seconds of each other.
constexpr double job_start = 300;

std::string first_match(const std::string& text, const char* pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match.str(1) : "";
}

}  // namespace

Path lammps_cache() {
  const Path objects = jit::ObjectCache::default_directory();
  // LAMMPS will run the plugin that it finds there.
  if (objects.empty() || !jit::ObjectCache(objects).is_private())
    throw UsageError(
        "--lmp needs a cache; set JITSTAGER_CACHE to a directory that only you can write");
  const Path directory = std::filesystem::absolute(objects / "lammps");
  std::filesystem::create_directory(directory);
  return directory;
}

std::string once_per_job(const std::string& name, double max_age,
                         const std::function<std::string()>& make) {
  const Path path = lammps_cache() / name;
  const posix::File lock(Path(path.string() + ".lock"), O_RDWR | O_CREAT);
  const double deadline = posix::steady_time() + 2 * program_patience;
  while (try_lock(lock, posix::LockKind::exclusive) == posix::LockResult::held_by_another &&
         posix::steady_time() < deadline)
    ::usleep(50000);
  std::error_code absent;
  const auto written = std::filesystem::last_write_time(path, absent);
  if (!absent && std::filesystem::file_time_type::clock::now() - written <
                     std::chrono::duration<double>(max_age))
    return posix::read_file(path);
  std::string made = make();
  posix::publish_file(path, {made}, posix::Durability::visible);
  return made;
}

int lammps_date(const std::string& text) {
  std::smatch parts;
  if (!std::regex_search(text, parts, std::regex(R"((\d\d?) (\w\w\w)\w* (20\d\d))"))) return 0;
  const size_t month = std::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").find(parts.str(2));
  if (month == std::string_view::npos) return 0;
  return std::stoi(parts[3]) * 10000 + static_cast<int>(month / 3 + 1) * 100 + std::stoi(parts[1]);
}

LammpsBinary::LammpsBinary(const std::string& name, bool is_one_of_many) {
  const std::optional<Path> found = posix::find_program(name);
  if (!found) throw UsageError("--lmp names " + name + ", which is no program");
  path = std::filesystem::absolute(*found);
  const auto ask = [this] { return run_alone({path, "-help"}).text; };
  const std::string key =
      fmt::format("{} {}", path.string(), last_write_time(path).time_since_epoch().count());
  help = is_one_of_many
             ? once_per_job(fmt::format("{:016x}.help", XXH3_64bits(key.data(), key.size())),
                            job_start, ask)
             : ask();
  version = first_match(help, R"(Parallel Simulator - (\d\d? \w+ \d{4}))");
  date = lammps_date(version);
  if (date == 0) {
    throw UsageError(fmt::format("`{} -help` does not describe a LAMMPS. It says: {:.500}",
                                 path.string(), help));
  }
  mpi = first_match(help, R"(\nMPI v[0-9.]+: ([^\n]*))");
  integer_sizes = first_match(help, "-D(LAMMPS_(SMALLBIG|BIGBIG|SMALLSMALL))");
  const size_t packages = std::min(help.find("Installed packages:"), help.size());
  const size_t styles = help.find("List of individual", packages);
  has_plugin_package =
      !first_match(help.substr(packages, styles - packages), R"(\s(PLUGIN)\s)").empty();
}

MpiLauncher LammpsBinary::find_launcher() const {
  const std::string open_mpi = first_match(mpi, R"(Open MPI v(\d+\.))");
  const Path beside = std::filesystem::canonical(path).parent_path();
  for (const Path& candidate :
       {beside / "mpirun", beside / "mpiexec", Path("mpirun"), Path("mpiexec")}) {
    const std::optional<Path> program = posix::find_program(candidate);
    if (!program) continue;
    const std::string said = run_alone({std::filesystem::absolute(*program), "--version"}).text;
    if (!open_mpi.empty() && first_match(said, R"(\(Open ?(?:MPI|RTE)\) (\d+\.))") == open_mpi)
      return {{*program}, MpiLauncher::Kind::open_mpi};
    if (open_mpi.empty() && !first_match(said, R"((HYDRA|Intel\(R\) MPI))").empty())
      return {{*program}, MpiLauncher::Kind::hydra};
  }
  throw UsageError(fmt::format(
      "{} uses {:.40}, whose mpirun is neither beside it nor on PATH. Load its module, or start "
      "`jitstager stage`, and `jitstager lammps --attach` under your own launcher",
      path.string(), mpi));
}

}  // namespace jitstager::apps
