// The tap for C++17. smarttap.h documents the calls, and get() serves those that are not here.
//
//   jitstager::Tap tap("atoms", rank, ranks);
//   tap.begin(timestep, time).field("id", ids).field("x", atoms, &Atom::x).end();
//
// A wrong call throws std::invalid_argument. A failure of the system must not end a simulation, so
// end(), flush() and close() return false for it, and error() has the message.
#pragma once

#include <smarttap.h>

#include <cmath>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace jitstager {

template <class Value>
constexpr smarttap_type tap_type() {
  static_assert(std::is_arithmetic_v<Value> && sizeof(Value) <= 8,
                "a tap takes numbers of up to 64 bits");
  if (std::is_floating_point_v<Value>) return sizeof(Value) == 4 ? SMARTTAP_F32 : SMARTTAP_F64;
  constexpr bool has_sign = std::is_signed_v<Value>;
  if (sizeof(Value) == 1) return has_sign ? SMARTTAP_I8 : SMARTTAP_U8;
  if (sizeof(Value) == 2) return has_sign ? SMARTTAP_I16 : SMARTTAP_U16;
  if (sizeof(Value) == 4) return has_sign ? SMARTTAP_I32 : SMARTTAP_U32;
  return has_sign ? SMARTTAP_I64 : SMARTTAP_U64;
}

class Tap {
 public:
  /// An open step, which its tap must outlive. One that is not ended becomes a gap.
  class Step {
   public:
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() {
      if (tap_ != nullptr) smarttap_abandon(tap_, "the step was left without end()");
    }

    /// `count` values, `stride` bytes apart. Columns are read in end(), and must last until then.
    template <class Value>
    Step& field(const std::string& name, const Value* first, size_t count,
                ptrdiff_t stride = sizeof(Value)) {
      if (count_.value_or(count) != count)
        throw std::invalid_argument("the column '" + name + "' is not as long as the others");
      count_ = count;
      return checked(smarttap_field(tap_, name.c_str(), tap_type<Value>(), first, stride));
    }
    /// A vector, array or span of numbers.
    template <class Values>
    Step& field(const std::string& name, Values& values) {
      return field(name, std::data(values), std::size(values));
    }
    /// One member of each struct.
    template <class Records, class Record, class Value>
    Step& field(const std::string& name, Records& records, Value Record::* member) {
      const size_t count = std::size(records);
      return field(name, count > 0 ? &(std::data(records)->*member) : nullptr, count,
                   sizeof *std::data(records));
    }

    Step& box(const double lo[3], const double hi[3], const char* boundary = "pp pp pp",
              const double* tilt = nullptr) {
      return checked(smarttap_box(tap_, lo, hi, tilt, boundary));
    }
    Step& units(const std::string& style) { return checked(smarttap_units(tap_, style.c_str())); }
    Step& attribute(const std::string& name, double value) {
      return checked(smarttap_attribute(tap_, name.c_str(), value));
    }

    /// Declares a global array, and writes `count` of its cells from `offset` on, in C order.
    template <class Value>
    Step& array(const std::string& name, const Value* cells, const std::vector<int64_t>& shape,
                const std::vector<int64_t>& offset, const std::vector<int64_t>& count) {
      if (offset.size() != shape.size() || count.size() != shape.size())
        throw std::invalid_argument("the shape, offset and count of '" + name +
                                    "' differ in length");
      smarttap_slab slab{};
      slab.dimensions = static_cast<int>(shape.size());
      slab.offset = offset.data();
      slab.count = count.data();
      checked(smarttap_array(tap_, name.c_str(), tap_type<Value>(), slab.dimensions, shape.data()));
      return checked(smarttap_write(tap_, name.c_str(), &slab, cells));
    }

    bool end() {
      smarttap* tap = std::exchange(tap_, nullptr);
      return succeeded(smarttap_end(tap, count_.value_or(0)), tap) && is_whole_;
    }

   private:
    friend class Tap;
    explicit Step(smarttap* tap) : tap_(tap) {}
    Step& checked(int code) {
      is_whole_ &= succeeded(code, tap_);
      return *this;
    }

    smarttap* tap_;
    std::optional<size_t> count_;
    bool is_whole_ = true;
  };

  explicit Tap(const std::string& stream, int rank = 0, int ranks = 1) {
    smarttap* opened = nullptr;
    const int code = smarttap_open(&opened, stream.c_str(), rank, ranks);
    tap_.reset(opened);
    succeeded(code, opened);
  }

  smarttap* get() const { return tap_.get(); }
  /// False outside a run, and if the tap could not open.
  bool active() const { return smarttap_active(get()) != 0; }
  bool stop_requested() const { return smarttap_stop_requested(get()) != 0; }
  int interval_requested() const { return smarttap_interval_requested(get()); }
  std::string error() const { return smarttap_error(get()); }
  /// As smarttap_warning; empty if there is none.
  std::string warning() {
    const char* text = smarttap_warning(get());
    return text != nullptr ? text : "";
  }

  void reserve(size_t bytes) { smarttap_reserve(get(), bytes); }
  [[nodiscard]] Step begin(int64_t timestep, double time = NAN) {
    succeeded(smarttap_begin(get(), timestep, time), get());
    return Step(get());
  }
  void phase(smarttap_phase_kind kind) { smarttap_phase(get(), kind); }
  bool flush() { return succeeded(smarttap_flush(get()), get()); }
  /// The destructor does this too, but cannot report.
  bool close() { return !tap_ || succeeded(smarttap_close(tap_.release()), nullptr); }

 private:
  static bool succeeded(int code, const smarttap* tap) {
    if (code == SMARTTAP_INVALID) throw std::invalid_argument(smarttap_error(tap));
    return code == SMARTTAP_OK;
  }

  std::unique_ptr<smarttap, decltype(&smarttap_close)> tap_{nullptr, smarttap_close};
};

}  // namespace jitstager
