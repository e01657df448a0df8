// `doctor`. Each check does the real thing, on a small scale.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <smarttap.h>
#include <unistd.h>

#include <sstream>

#include "apps/cli/printing.hpp"
#include "apps/tools/launch/live_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file_lock.hpp"
#include "formats/posix/socket.hpp"
#include "smarttap/transport/domain.hpp"
#include "smarttap/transport/fabric_library.hpp"
#include "smarttap/transport/memory_file.hpp"
#include "stager/run/proposal.hpp"
#include "stager/run/run_lock.hpp"

namespace jitstager::apps {
namespace {

namespace fs = std::filesystem;

constexpr double patience = 30;
/// Open MPI maps 4 MiB for each rank of a host.
constexpr uint64_t least_shared_memory = 16 << 20;
constexpr uint64_t least_disk = 64 << 20;

wire::Operator trial_filter() {
  return {.source = "exp(x) > 2", .file = "-e", .is_expression = true};
}

class Doctor {
 public:
  explicit Doctor(const Options& options) : options_(options) {}

  Json examine() {
    check("LLVM", &Doctor::compile,
          "Install the LLVM and Clang that it was built with, and SLEEF (Debian: libllvm19 "
          "libclang-cpp19 libsleef3), and "
          "keep bin, lib and libexec in one tree.");
    check("fabric", &Doctor::open_fabric,
          "Install libfabric (Debian: libfabric1), unset FI_PROVIDER or name one of its providers "
          "with --provider, and give an --interface that `ip address` shows.");
    check("MPI", &Doctor::start_job,
          "Install the MPI that JITStager was built with (Debian: openmpi-bin) or load its module, "
          "or name its launcher with --launcher, as in --launcher 'srun --mpi=pmix'.");
    check("shared memory", &Doctor::share_memory,
          "Mount /proc and a /dev/shm with room (in a container: --shm-size), and allow "
          "memfd_create. Without /proc, use --transport fabric.");
    check("output directory", &Doctor::use_directory,
          "Choose a directory that you can write, with room, on a file system that has locks "
          "(Lustre needs the flock mount option).");
    if (std::ranges::all_of(checks_, [](const Json& done) { return done["ok"].get<bool>(); }))
      check("a whole run", &Doctor::store_step,
            "Follow the messages above, and check that no firewall blocks TCP on that interface.");
    return checks_;
  }

 private:
  void check(const char* name, std::string (Doctor::*test)(), const char* remedy) {
    Json& entry = checks_.emplace_back(Json{{"check", name}, {"ok", true}, {"remedy", nullptr}});
    try {
      entry["detail"] = (this->*test)();
    } catch (const std::exception& error) {
      entry.update({{"ok", false}, {"detail", error.what()}, {"remedy", remedy}});
    }
  }

  std::string compile() {
    const jit::KernelPlan plan{trial_filter(), wire::packed_layout({{"x"}})};
    std::istringstream words(jit::provider().fingerprint());
    kernels_.emplace();
    stager::prove(plan.op, plan.layout, plan.strategy, *kernels_);
    kernels_->kernel(plan);
    std::array<std::string, 4> parts;  // The version, the build, the triple and the CPU.
    for (std::string& part : parts) words >> part;
    return fmt::format("{} compiles and links kernels for {}", parts[0], parts[3]);
  }

  std::string open_fabric() {
    const transport::FabricLibrary& library = transport::fabric_library();
    fi_info* found = nullptr;
    library.getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, nullptr, &found);
    std::set<std::string> names;
    for (const fi_info* info = found; info != nullptr; info = info->next)
      names.insert(info->fabric_attr->prov_name);
    library.freeinfo(found);
    const std::string host = options_.launch.interface.empty()
                                 ? posix::loopback
                                 : posix::address_of_interface(options_.launch.interface);
    try {
      return fmt::format("{} opens on {}; this host has: {}",
                         transport::Domain(options_.launch.provider, host).provider(), host,
                         fmt::join(names, " "));
    } catch (const Error& error) {
      throw Error(fmt::format("{}. This host has: {}", error.what(), fmt::join(names, " ")));
    }
  }

  std::string start_job() {
    const MpiLauncher launcher = MpiLauncher::named(options_.launch.launcher);
    const ScratchDirectory scratch;
    // Another MPI's launcher would start each stager as a job of its own.
    posix::Command job =
        local_mpi_job(2, {posix::installed_path("libexec/jitstager-stage"), "--expect-ranks", "2"},
                      scratch, launcher);
    job.descriptors[STDOUT_FILENO] = STDERR_FILENO;
    if (posix::Child(job).wait_for(patience) != 0)
      throw Error(launcher.words[0] + " did not start one job of two ranks of our MPI");
    return launcher.words[0] + " starts jobs";
  }

  std::string share_memory() {
    const auto memory = transport::MemoryFile::try_to_make();
    if (!memory) throw Error("a tap's memory file cannot be made, as under a `ulimit -f`");
    if (!transport::MemoryFile::open(memory->path(), memory->name()))
      throw Error("a tap's memory cannot be opened through /proc");
    const uint64_t room = fs::space("/dev/shm").available;
    const std::string has = "/dev/shm has " + format_bytes(static_cast<double>(room)) + " free";
    if (room < least_shared_memory) throw Error(has + ", too little for MPI");
    return "taps' memory can be mapped, and " + has;
  }

  std::string use_directory() {
    stager::check_directory({.out = out(), .existing = stager::Launch::Existing::append});
    const ScratchDirectory scratch(nearest_directory());
    const Path path = scratch.path() / "trial";
    posix::publish_file(path, {"trial"}, posix::Durability::synced);
    const posix::File file(path, O_RDWR);
    if (try_lock(file, posix::LockKind::exclusive) != posix::LockResult::taken)
      throw_errno("cannot lock a file there");
    const uint64_t room = fs::space(path).available;
    const std::string has = fmt::format("{} has {} free", nearest_directory().string(),
                                        format_bytes(static_cast<double>(room)));
    if (room < least_disk) throw Error(has);
    return has + ", and can write, sync, rename and lock";
  }

  std::string store_step() {
    const ScratchDirectory scratch(nearest_directory());
    LiveRun run({.out = scratch.path(),
                 .operators = {{"", trial_filter()}},
                 .taps = {.transport = wire::Transport::fabric,
                          .when_late = wire::WhenLate::wait,
                          .timeout = patience},
                 .interface = options_.launch.interface,
                 .provider = options_.launch.provider},
                2, *kernels_);
    if (run.wait_until_ready() != 0) throw Error("the stagers did not start");
    const std::array<double, 3> x{0, 1, 2};
    smarttap* tap = nullptr;
    smarttap_open(&tap, "trial", 0, 1);
    smarttap_begin(tap, 0, 0);
    smarttap_field(tap, "x", SMARTTAP_F64, x.data(), sizeof x[0]);
    smarttap_end(tap, x.size());
    smarttap_close(tap);
    run.finish();
    const files::StepSummary step =
        files::read_journal(wire::RunDirectory(scratch.path()).journal()).steps["trial"][0];
    if (step.records_out != 2 || step.placement != "tap" || step.transport != "fabric")
      throw Error("a step did not go from the tap's kernel over the fabric to its file");
    return "a tap filtered a step, and two stagers pulled and stored it";
  }

  std::string out() const { return options_.out.empty() ? "." : options_.out; }
  Path nearest_directory() const {
    Path path = wire::RunDirectory(out()).root();
    while (!fs::exists(path)) path = path.parent_path();
    return path;
  }

  const Options& options_;
  std::optional<stager::KernelCache> kernels_;
  Json checks_ = Json::array();
};

}  // namespace

int doctor(const Options& options) {
  catch_interrupts();
  const Json checks = Doctor(options).examine();
  bool is_well = true;
  std::string text;
  for (const Json& check : checks) {
    is_well &= check["ok"].get<bool>();
    text += fmt::format("{:<7}{:<18}{}\n", check["ok"] ? "ok" : "WRONG",
                        check["check"].get<std::string>(),
                        printable(check["detail"].get<std::string>()));
    if (!check["ok"]) text += fmt::format("{:25}{}\n", "", check["remedy"].get<std::string>());
  }
  print(options.json ? to_text({{"checks", checks}}, 2) + "\n" : text);
  return is_well ? 0 : 1;
}

}  // namespace jitstager::apps
