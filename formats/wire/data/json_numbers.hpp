// Numbers for which JSON's text has no form.
#pragma once

#include <cmath>

#include "formats/wire/data/json.hpp"

namespace jitstager {

/// Each infinity becomes "inf" or "-inf". As a number it would be written as null, as NaN is.
inline Json with_infinities_as_text(Json json) {
  if (json.is_number_float() && std::isinf(json.get<double>()))
    return json.get<double>() > 0 ? "inf" : "-inf";
  if (!json.is_structured()) return json;
  for (Json& item : json) item = with_infinities_as_text(std::move(item));
  return json;
}

}  // namespace jitstager
