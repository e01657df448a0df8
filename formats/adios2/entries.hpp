// ADIOS2's variables and attributes, as openPMD's groups and datasets.
#pragma once

#include <adios2.h>

#include <functional>

#include "formats/openpmd/entry.hpp"

namespace jitstager::adios {

/// Calls `visitor` with a zero of the C++ type that ADIOS2 calls `type`, and with our own name for
/// that type. It does nothing for a type that no column can hold.
template <class Visitor>
void visit_adios_type(const std::string& type, const Visitor& visitor) {
  const auto offer = [&]<class Value>(Value zero, wire::Type ours) {
    if (type == adios2::GetType<Value>()) visitor(zero, ours);
  };
  using enum wire::Type;
  offer(char{}, i8);
  offer(int8_t{}, i8);
  offer(uint8_t{}, u8);
  offer(int16_t{}, i16);
  offer(uint16_t{}, u16);
  offer(int32_t{}, i32);
  offer(uint32_t{}, u32);
  offer(int64_t{}, i64);
  offer(uint64_t{}, u64);
  offer(float{}, f32);
  offer(double{}, f64);
}

/// The root of all that `io` has now, apart from the names that `is_wanted` rejects.
openpmd::Entry entries_of(
    adios2::IO& io, const std::function<bool(const std::string&)>& is_wanted =
                        [](const std::string&) { return true; });

}  // namespace jitstager::adios
