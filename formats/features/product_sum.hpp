// Exact sums of many values, or of products of two or three, at nearly the speed of inexact ones.
#pragma once

#include <initializer_list>
#include <span>

#include "formats/features/exact_sum.hpp"

namespace jitstager::features {

/// Adds to `sum` the product of the factors in each row. There are one to three of them, all as
/// long as the first, apart from empty ones, which stand for 1. A row that has an infinity or a NaN
/// is left out. It needs the default floating-point environment.
void add_products(ExactSum& sum, std::initializer_list<std::span<const double>> factors);

}  // namespace jitstager::features
