#include "formats/features/profile.hpp"

#include <unordered_map>

#include "formats/posix/error.hpp"

namespace jitstager::features {
namespace {

/// An exact sum for each bin. Most terms take one addition, to one of a few integers that stand
/// for the ExactSum's digits round the size of the first term.
class SumsByBin {
 public:
  /// Those integers are not worth their memory if there are few terms for each bin.
  SumsByBin(size_t bins, size_t terms) : digits_(terms > places * bins ? places * bins : 0) {}

  /// The mantissa has at most 54 bits.
  void add(uint32_t bin, int64_t mantissa, int exponent) {
    const auto place = static_cast<unsigned>((exponent >> 5) - first_place_);
    if (place < places) {
      digits_[places * bin + place] += __int128{mantissa} * (int64_t{1} << (exponent & 31));
    } else if (mantissa != 0) {
      if (first_place_ == no_place && !digits_.empty()) first_place_ = (exponent >> 5) - places / 2;
      others_[bin].add(mantissa, exponent);
    }
  }

  void add_to(ExactSum& sum, uint32_t bin) const {
    if (const auto other = others_.find(bin); other != others_.end()) sum.add(other->second);
    for (int place = 0; first_place_ != no_place && place < places; ++place)
      sum.add(digits_[places * bin + place], 32 * (first_place_ + place));
  }

 private:
  static constexpr int places = 8;
  static constexpr int no_place = 1 << 20;

  int first_place_ = no_place;
  std::vector<__int128> digits_;
  std::unordered_map<uint32_t, ExactSum> others_;
};

}  // namespace

JITSTAGER_DEFINE_JSON(BinAxis, lo, hi, bins)
JITSTAGER_DEFINE_JSON(Profile::Bin, count, weight, sum, infinities)
JITSTAGER_DEFINE_JSON(Profile, name, axes, filled, outside)

std::vector<double> BinAxis::edges() const {
  std::vector<double> all(bins + 1, hi);
  const double width = (hi - lo) / bins;
  for (uint32_t bin = 0; bin < bins; ++bin) all[bin] = bin * width + lo;
  return all;
}

size_t Profile::bins() const {
  size_t all = 1;
  for (const BinAxis& axis : axes) all *= axis.bins;
  return all;
}

void Profile::add(const Sample& sample, std::span<const int32_t> numbers) {
  const bool weighted = !sample.weights.empty();
  std::vector<uint64_t> counts(bins());
  SumsByBin sums(counts.size(), numbers.size());
  SumsByBin weights(counts.size(), sample.weights.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double value = sample.values[i];
    if (std::isnan(value) || (weighted && sample.weights[i] == 0)) continue;
    const auto bin = static_cast<uint32_t>(numbers[i]);
    if (bin >= counts.size()) {
      ++outside;
      continue;
    }
    ++counts[bin];
    if (std::isinf(value)) filled[bin].infinities += value;
    const Dyadic x(std::isinf(value) ? 0 : value);
    if (!weighted) {
      sums.add(bin, x.mantissa, x.exponent);
      continue;
    }
    const Dyadic w(sample.weights[i]);
    const __int128 product = __int128{x.mantissa} * w.mantissa;
    weights.add(bin, w.mantissa, w.exponent);
    sums.add(bin, static_cast<int64_t>(product >> 53), x.exponent + w.exponent + 53);
    sums.add(bin, static_cast<int64_t>(product & ((int64_t{1} << 53) - 1)),
             x.exponent + w.exponent);
  }
  for (uint32_t number = 0; number < counts.size(); ++number) {
    if (counts[number] == 0) continue;
    Bin& bin = filled[number];
    bin.count += counts[number];
    sums.add_to(bin.sum, number);
    weights.add_to(bin.weight, number);
    if (!weighted) bin.weight.add(counts[number], 0);
  }
}

void Profile::merge(const Profile& other) {
  if (axes != other.axes)
    throw Error("the ranks disagree on the bins of the profile '" + name + "'");
  outside += other.outside;
  for (const auto& [number, theirs] : other.filled) {
    Bin& bin = filled[number];
    bin.count += theirs.count;
    bin.weight.add(theirs.weight);
    bin.sum.add(theirs.sum);
    bin.infinities += theirs.infinities;
  }
}

}  // namespace jitstager::features
