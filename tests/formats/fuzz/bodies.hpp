// What the fuzzers and the seeded tests do with arbitrary bytes. Each returns whether the bytes
// were accepted; a crash, or any exception but Error, is a fault.
#pragma once

#include <string_view>

namespace jitstager::tests {

bool try_dump(std::string_view bytes);
bool try_frame(std::string_view bytes);

}  // namespace jitstager::tests
