// The C++ wrapper's promises about mistakes. It prints each exception's message.
#include <iostream>
#include <smarttap.hpp>

int main() {
  jitstager::Tap opened("atoms");
  jitstager::Tap tap = std::move(opened);
  const std::vector<float> three = {1, 2, 3};
  const std::vector<uint8_t> two = {1, 2};
  for (const std::string second : {"shorter", "x", ""}) {
    try {
      jitstager::Tap::Step step = tap.begin(7);
      step.field("x", three);
      if (second == "shorter") step.field(second, two);
      if (second == "x") step.field(second, three);
      step.end();
    } catch (const std::invalid_argument& error) {
      std::cout << error.what() << '\n';
    }
  }
  return tap.close() ? 0 : 3;
}
