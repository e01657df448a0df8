// The stack of layers that --schedule names.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/json.hpp"

namespace jitstager::stager {

struct LayerChoice {
  enum class Kind : uint8_t { drain, phase, in_order, rate, bandwidth, snippet };

  Kind kind = Kind::drain;
  std::string text;  ///< As the user wrote it.
  /// For `rate` this is the number of pulls at once, or 0 for auto. For `bandwidth` it is bytes a
  /// second. For `in_order` it is -1 if the order descends.
  double number = 0;
  std::string key;  ///< What `in_order` sorts by.
  wire::Operator snippet;
};

struct Schedule {
  std::vector<LayerChoice> layers;
  double max_delay = 10;  ///< The seconds after which no layer can hold a request back.

  /// Returns the layers as the user would write them, such as "phase,rate=4".
  std::string text() const;
};

JITSTAGER_DECLARE_JSON(LayerChoice);
JITSTAGER_DECLARE_JSON(Schedule);

}  // namespace jitstager::stager
