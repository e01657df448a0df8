#include "formats/posix/process.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/stack.hpp"

namespace jitstager::posix {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

int status_of(int raw) { return WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw); }

// Resolved when the binary is loaded, since a library's name may be relative to a working
// directory that the host program leaves later.
const Path tree_root = [] {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&status_of), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool is_program = object == nullptr || object->l_name[0] == '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_program ? "/proc/self/exe" : object->l_name, ignored)
      .parent_path()
      .parent_path();
}();

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const size_t equals = text.find('=');
    environment[text.substr(0, equals)] = text.substr(equals + 1);
  }
  return environment;
}

Child::Child(const Command& command) {
  const std::optional<Path> program = find_program(command.arguments.at(0));
  if (!program) throw UsageError("cannot find a program called " + command.arguments[0]);
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> variables;
  variables.reserve(command.environment.size());
  for (const auto& [name, value] : command.environment) {
    variables.emplace_back(name).append("=").append(value);
  }
  const std::vector<char*> argv = null_terminated(arguments);
  const std::vector<char*> envp = null_terminated(variables);

  // Unlike fork, vfork does not make all our other threads take page faults afterwards.
  const SignalsBlocked blocked;
  const pid_t pid = ::vfork();  // NOLINT(bugprone-unsafe-functions): posix_spawn lacks PDEATHSIG
  if (pid == 0) {
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, command.signal_when_orphaned);
    for (const auto& [theirs, ours] : command.descriptors) ::dup2(ours, theirs);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (command.directory.empty() || ::chdir(command.directory.c_str()) == 0) {
      ::execve(program->c_str(), argv.data(), envp.data());
    }
    ::_exit(127);
  }
  if (pid < 0) throw_errno("cannot start " + arguments[0]);
  pid_ = pid;
}

Child::~Child() {
  if (status_) return;
  signal(SIGKILL);
  wait();
}

void Child::reap(int flags) {
  int raw = 0;
  rusage usage{};
  if (status_ || TEMP_FAILURE_RETRY(::wait4(pid_, &raw, flags, &usage)) == 0) return;
  status_ = status_of(raw);
  peak_memory_ = static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

std::optional<int> Child::wait_for(double seconds) {
  const double deadline = steady_time() + seconds;
  for (reap(WNOHANG); !status_ && steady_time() < deadline; reap(WNOHANG)) ::usleep(5000);
  return status_;
}

int Child::wait() {
  reap(0);
  return *status_;
}

void Child::signal(int number) const {
  // ThreadSanitizer turns vfork into fork, and the child may then have no group of its own yet.
  if (!status_ && ::kill(-pid_, number) != 0) ::kill(pid_, number);
}

void raise_open_file_limit() {
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

uint64_t room_under_memory_limits() {
  uint64_t room = UINT64_MAX;
  // Each limit comes with the column of /proc/self/statm that counts the pages used.
  for (const auto& [resource, column] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    std::istringstream columns(read_file("/proc/self/statm"));
    uint64_t pages = 0;
    for (int c = 0; c <= column; ++c) columns >> pages;
    const uint64_t used = std::min<uint64_t>(pages * ::getpagesize(), limit.rlim_cur);
    room = std::min<uint64_t>(room, limit.rlim_cur - used);
  }
  return room;
}

void become(std::vector<std::string> arguments) {
  ::execv(arguments.at(0).c_str(), null_terminated(arguments).data());
  throw_errno("cannot start " + arguments[0]);
}

std::optional<Path> find_program(const std::string& name) {
  const auto runnable = [](const Path& path) {
    return ::access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path);
  };
  if (name.find('/') != std::string::npos) {
    return runnable(name) ? std::optional(std::filesystem::absolute(name)) : std::nullopt;
  }
  const char* search_path = std::getenv("PATH");
  std::istringstream directories(search_path != nullptr ? search_path : "/usr/bin:/bin");
  for (std::string directory; std::getline(directories, directory, ':');) {
    const Path candidate = Path(directory) / name;
    if (runnable(candidate)) return std::filesystem::absolute(candidate);
  }
  return std::nullopt;
}

Path installed_path(const Path& relative) { return tree_root / relative; }

pid_t thread_id() { return static_cast<pid_t>(::syscall(SYS_gettid)); }

void yield_to_others() {
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

std::thread start_quiet_thread(std::function<void()> body) {
  // A new thread inherits the mask, so there is no moment at which it could take a signal.
  const SignalsBlocked blocked;
  return std::thread([body = std::move(body)] {
    std::fesetenv(FE_DFL_ENV);
    yield_to_others();
    bool has_begun = false;
    try {
      with_stack_room([&] {
        has_begun = true;
        body();
      });
    } catch (const std::exception&) {
      if (has_begun) throw;
      body();  // There is no memory for a larger stack, and the thread's own may well do.
    }
  });
}

}  // namespace jitstager::posix
