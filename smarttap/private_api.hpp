// The call of libsmarttap that only JITStager's own programs use. This header is not installed, and
// the call may change with any release.
#pragma once

#include "formats/wire/data/lazy_columns.hpp"
#include "smarttap/smarttap.h"

/// As smarttap_end, for a step without chunks whose columns are packed, and are those of `columns`
/// in the same order.
extern "C" SMARTTAP_API int smarttap_private_end_lazily(smarttap* tap, size_t count,
                                                        jitstager::wire::LazyColumns& columns);
