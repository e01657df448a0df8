// What the project's programs say on standard error, and how they end. The tap uses none of this.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace jitstager {

void warn(std::string_view message);
/// It is also for news that is no warning, such as an alert.
void print_error(std::string_view message);
/// Users' text with its control characters, which a terminal would act on, made harmless.
std::string printable(std::string_view text);

/// Runs a program's body, and turns an exception into a message and an exit status, which is 2 for
/// a UsageError and otherwise 1.
int exit_status_of(const std::function<int()>& body);

/// From now on SIGINT, SIGTERM and SIGHUP only make interrupted() true; a third one kills.
void catch_interrupts();
bool interrupted();

/// A line that is rewritten as long work goes on. It shows only on a terminal.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();
  /// `text` is called at most ten times a second, and not in the first half second.
  void update(const std::function<std::string()>& text);

 private:
  double next_;
};

}  // namespace jitstager
