// Decides how a deck is tapped. A species is read in place through pywarpx wherever that gives what
// WarpX's diagnostic would. All else, the fields included, that diagnostic gives to our ADIOS2
// engine.
#pragma once

#include "apps/cli/options.hpp"
#include "apps/tools/warpx/deck.hpp"
#include "formats/wire/data/json.hpp"

namespace jitstager::apps {

class WarpxTap {
 public:
  /// Throws UsageError if the options do not fit the deck.
  WarpxTap(const Options& options, const Deck& deck);

  const std::string& diagnostic() const { return diagnostic_; }
  std::vector<std::string> streams() const;
  /// The columns of a species; nothing if the deck adds or removes some.
  std::optional<wire::Schema> columns_of(const std::string& species) const;

  /// Takes over the species that can be read in place.
  void read_in_place();
  /// The streams that are read in place, and the others.
  const std::vector<std::string>& in_place() const { return in_place_; }
  std::vector<std::string> through_engine() const;

  /// The KEY=VALUE to give WarpX after the user's own arguments.
  std::vector<std::string> keys() const;
  /// What jitstager._warpx needs to know of the species that it reads.
  Json for_driver() const;

 private:
  std::string key(const std::string& name) const { return diagnostic_ + "." + name; }
  void check_diagnostic() const;
  bool has_usual_columns(const std::string& species) const;
  /// The expression for the species' "mass" or "charge"; empty if only WarpX knows it.
  std::string property(const std::string& species, const std::string& name) const;

  const Deck& deck_;
  std::optional<uint32_t> every_;
  std::string diagnostic_;
  std::vector<std::string> diagnostics_;  ///< Those of the deck that WarpX would write.
  std::vector<std::string> species_;      ///< Those that go through the engine.
  std::vector<std::string> in_place_;
  bool has_fields_ = false;
};

}  // namespace jitstager::apps
