// The taps of the engine. They outlast its instances, as many programs open one for each output,
// and close when the program exits.
#pragma once

#include <smarttap.h>

#include <set>
#include <string>

namespace jitstager::adios {

class Stream {
 public:
  /// Opens the stream's tap when it is first asked for.
  static Stream& named(const std::string& name);

  smarttap* tap() const { return tap_; }
  /// Prints a warning, unless the same has been printed for this stream before.
  void warn_once(const std::string& text);
  /// Prints what the tap has to say, such as that it has begun to spill. If the simulation is asked
  /// to stop, it raises the signal whose number is in JITSTAGER_STOP_SIGNAL.
  void pass_warning_on();

 private:
  std::string name_;
  smarttap* tap_ = nullptr;
  std::set<std::string> warned_;
  bool has_signalled_ = false;
};

}  // namespace jitstager::adios
