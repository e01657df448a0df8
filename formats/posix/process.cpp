#include "formats/posix/process.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::posix {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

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

  pid_ = ::fork();
  if (pid_ < 0) throw_errno("cannot start " + arguments[0]);
  if (pid_ > 0) return;
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, command.signal_when_orphaned);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const auto& [theirs, ours] : command.descriptors) ::dup2(ours, theirs);
  if (command.directory.empty() || ::chdir(command.directory.c_str()) == 0) {
    ::execve(program->c_str(), argv.data(), envp.data());
  }
  ::_exit(127);
}

Child::~Child() {
  if (status_) return;
  signal(SIGKILL);
  wait();
}

std::optional<int> Child::wait_for(double seconds) {
  const double deadline = steady_time() + seconds;
  while (!status_) {
    int raw = 0;
    if (::waitpid(pid_, &raw, WNOHANG) == pid_) {
      status_ = status_of(raw);
    } else if (steady_time() >= deadline) {
      break;
    } else {
      ::usleep(5000);
    }
  }
  return status_;
}

int Child::wait() {
  if (!status_) {
    int raw = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &raw, 0));
    status_ = status_of(raw);
  }
  return *status_;
}

void Child::signal(int number) const {
  // The group exists only once the child has got as far as setsid().
  if (!status_ && ::kill(-pid_, number) != 0) ::kill(pid_, number);
}

void raise_open_file_limit() {
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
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

std::thread start_quiet_thread(std::function<void()> body) {
  // A new thread inherits the mask, so there is no moment at which it could take a signal.
  struct Blocked {
    sigset_t before{};
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } blocked;
  return std::thread([body = std::move(body)] {
    std::fesetenv(FE_DFL_ENV);
    body();
  });
}

}  // namespace jitstager::posix
