#include "apps/bench/programs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "apps/tools/launch/mpi_job.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/process.hpp"

namespace jitstager::apps {

double memory_of(int process) {
  const std::string status = posix::read_file("/proc/" + std::to_string(process) + "/status");
  const auto kibibytes = [&status](const std::string& key) {
    return std::stod(status.substr(status.find(key) + key.size()));
  };
  return (kibibytes("RssAnon:") + kibibytes("RssShmem:")) / 1024;
}

std::string python_program() {
  const char* chosen = std::getenv("JITSTAGER_PYTHON");
  return chosen != nullptr ? chosen : "python3";
}

double time_python(std::string_view script, std::vector<std::string> arguments) {
  const std::string python = python_program();
  if (!posix::find_program(python)) return 0;
  const ScratchDirectory scratch;
  const posix::File output(scratch.path() / "answer", O_WRONLY | O_CREAT);
  arguments.insert(arguments.begin(), {python, "-c", std::string(script)});
  posix::Child child(
      {.arguments = arguments, .descriptors = {{STDOUT_FILENO, output.descriptor()}}});
  return child.wait() == 0 ? std::stod(posix::read_file(output.name())) : 0;
}

double run_jitstager(std::vector<std::string> arguments, const std::string& output,
                     const std::string& errors) {
  arguments.insert(arguments.begin(), posix::installed_path("bin/jitstager"));
  const posix::File file(Path(output), O_WRONLY | O_CREAT | O_TRUNC);
  posix::Command command{.arguments = arguments,
                         .descriptors = {{STDOUT_FILENO, file.descriptor()}}};
  const posix::File log =
      errors.empty() ? posix::File() : posix::File(Path(errors), O_WRONLY | O_APPEND);
  if (log) command.descriptors[STDERR_FILENO] = log.descriptor();
  posix::Child child(command);
  if (child.wait() != 0)
    throw Error("`jitstager " + arguments[1] + "` failed" +
                (log ? ":\n" + posix::read_file(errors) : ""));
  return static_cast<double>(child.peak_memory()) / (1 << 20);
}

}  // namespace jitstager::apps
