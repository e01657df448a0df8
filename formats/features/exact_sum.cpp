#include "formats/features/exact_sum.hpp"

#include <cmath>
#include <utility>

namespace jitstager::features {

JITSTAGER_DEFINE_JSON(ExactSum, first, digits)

void ExactSum::add_digit(int32_t place, int64_t digit) {
  for (; digit != 0; ++place) {
    if (digits.empty()) first = place;
    if (place < first) digits.insert(digits.begin(), std::exchange(first, place) - place, 0);
    if (std::cmp_greater_equal(place - first, digits.size())) digits.resize(place - first + 1);
    int64_t& own = digits[place - first];
    own += digit;
    // Carrying is put off until two digits could no longer be added.
    digit = std::abs(own) > int64_t{1} << 61 ? own >> 32 : 0;
    own -= digit * (int64_t{1} << 32);
  }
}

void ExactSum::add(__int128 value, int exponent) {
  const int64_t sign = value < 0 ? -1 : 1;
  auto left = static_cast<unsigned __int128>(value < 0 ? -value : value);
  for (int32_t place = exponent >> 5; left != 0; left >>= 32, ++place) {
    const uint64_t shifted = uint64_t{static_cast<uint32_t>(left)} << (exponent & 31);
    add_digit(place, sign * static_cast<uint32_t>(shifted));
    add_digit(place + 1, sign * static_cast<int64_t>(shifted >> 32));
  }
}

void ExactSum::add(double finite) {
  const Dyadic term(finite);
  add(term.mantissa, term.exponent);
}

void ExactSum::add(const ExactSum& other) {
  int32_t place = other.first;
  for (const int64_t digit : other.digits) add_digit(place++, digit);
}

long double ExactSum::approximate() const {
  long double sum = 0;
  int32_t place = first;
  for (const int64_t digit : digits)
    sum += std::ldexp(static_cast<long double>(digit), 32 * place++);
  return sum;
}

void BinnedSum::empty_into(ExactSum& sum) {
  int exponent = least_;
  for (__int128& bin : bins_) {
    if (bin != 0) sum.add(std::exchange(bin, 0), exponent);
    ++exponent;
  }
}

}  // namespace jitstager::features
