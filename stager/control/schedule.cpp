#include "stager/control/schedule.hpp"

namespace jitstager::stager {

JITSTAGER_DEFINE_JSON(LayerChoice, kind, text, number, key, snippet)
JITSTAGER_DEFINE_JSON(Schedule, layers, max_delay)

std::string Schedule::text() const {
  std::string joined;
  for (const LayerChoice& layer : layers) joined += (joined.empty() ? "" : ",") + layer.text;
  return joined.empty() ? "drain" : joined;
}

}  // namespace jitstager::stager
