#include <cstdint>

#include "tests/formats/fuzz/bodies.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  jitstager::tests::try_dump({reinterpret_cast<const char*>(data), size});
  return 0;
}
