#include "formats/posix/console.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/file.hpp"

namespace jitstager {
namespace {

std::atomic<int> interrupts = 0;
std::atomic<bool> progress_shown = false;

void clear_progress() {
  if (progress_shown.exchange(false)) std::fputs("\r\033[K", stderr);
}

void say(std::string_view prefix, std::string_view message) {
  clear_progress();
  std::string line = std::string(prefix).append(message);
  if (!line.ends_with('\n')) line += '\n';
  std::fputs(line.c_str(), stderr);
}

void on_interrupt(int signal) {
  if (++interrupts < 3) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void warn(std::string_view message) { say("jitstager: warning: ", message); }
void print_error(std::string_view message) { say("jitstager: ", message); }

std::string printable(std::string_view text) {
  std::string safe(text);
  std::ranges::replace_if(safe, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return safe;
}

int exit_status_of(const std::function<int()>& body) {
  posix::reserve_standard_descriptors();
  try {
    return body();
  } catch (const UsageError& error) {
    print_error(error.what());
    return 2;
  } catch (const std::exception& error) {
    print_error(error.what());
    return 1;
  }
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const bool under_nohup = std::signal(signal, on_interrupt) == SIG_IGN && signal == SIGHUP;
    if (under_nohup) std::signal(signal, SIG_IGN);
  }
}

bool interrupted() { return interrupts > 0; }

ProgressLine::ProgressLine()
    : next_(::isatty(STDERR_FILENO) != 0 ? posix::steady_time() + 0.5 : INFINITY) {}

ProgressLine::~ProgressLine() { clear_progress(); }

void ProgressLine::update(const std::function<std::string()>& text) {
  if (posix::steady_time() < next_) return;
  next_ = posix::steady_time() + 0.1;
  std::fputs(("\r\033[K" + text()).c_str(), stderr);
  progress_shown = true;
}

}  // namespace jitstager
