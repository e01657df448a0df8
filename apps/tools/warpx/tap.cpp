#include "apps/tools/warpx/tap.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

/// The diagnostic that --every adds.
constexpr const char* added_diagnostic = "jitstager";

bool is_listed(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

WarpxTap::WarpxTap(const Options& options, const Deck& deck)
    : deck_(deck),
      every_(options.warpx.every),
      diagnostic_(every_ ? added_diagnostic : options.warpx.diagnostic) {
  if (deck.is_on("diagnostics.enable", true)) diagnostics_ = deck.words("diagnostics.diags_names");
  if (!every_) check_diagnostic();
  if (deck.is_on(key("write_species"), true) && deck.text(key("diag_type")) != "TimeAveraged")
    species_ = deck.words(deck.has(key("species")) ? key("species") : "particles.species_names");
  has_fields_ =
      deck.text(key("fields_to_plot")) != "none" || deck.has(key("particle_fields_to_plot"));
  if (has_fields_ && is_listed(species_, wire::fields_stream))
    throw UsageError(
        "the deck has a species called 'fields', which is the name of the meshes' stream");
  std::vector<std::string> only = options.input.only;
  for (std::string& stream : only) {
    stream = trimmed(stream);
    if (is_listed(streams(), stream)) continue;
    throw UsageError(fmt::format("--only names '{}', which is no stream of this output. {}", stream,
                                 wire::suggest(stream, streams())));
  }
  if (!only.empty()) {
    std::erase_if(species_, [&only](const std::string& name) { return !is_listed(only, name); });
    has_fields_ &= is_listed(only, wire::fields_stream);
  }
  if (streams().empty())
    throw UsageError("the diagnostic '" + diagnostic_ + "' has no species and no fields");
}

void WarpxTap::check_diagnostic() const {
  if (diagnostic_.empty()) {
    throw UsageError(
        diagnostics_.empty()
            ? "say when to tap, as in --every 100"
            : fmt::format("give --every N, or name one of the deck's diagnostics with --diag: {}",
                          fmt::join(diagnostics_, ", ")));
  }
  if (!is_listed(diagnostics_, diagnostic_)) {
    throw UsageError(fmt::format("the deck has no diagnostic '{}'. {}", diagnostic_,
                                 wire::suggest(diagnostic_, diagnostics_)));
  }
  const std::string type = deck_.text(key("diag_type"));
  if (type == "BackTransformed" || type == "BoundaryScraping") {
    throw UsageError(
        fmt::format("'{}' is a {} diagnostic, which gathers each output over many timesteps, and "
                    "cannot be tapped. Let WarpX "
                    "write it, and `jitstager replay` its files",
                    diagnostic_, type));
  }
  if (deck_.text(key("format")) == "checkpoint")
    throw UsageError("'" + diagnostic_ + "' writes checkpoints, which WarpX must write itself");
}

std::vector<std::string> WarpxTap::through_engine() const {
  std::vector<std::string> names = species_;
  if (has_fields_) names.emplace_back(wire::fields_stream);
  return names;
}

std::vector<std::string> WarpxTap::streams() const {
  std::vector<std::string> names = through_engine();
  names.insert(names.begin(), in_place_.begin(), in_place_.end());
  return names;
}

bool WarpxTap::has_usual_columns(const std::string& species) const {
  const std::string dims = deck_.text("geometry.dims");
  const auto is_set = [&](const char* name) {
    return deck_.has_key_starting(species + "." + name);
  };
  return (dims == "2" || dims == "3" || dims == "RZ") &&
         deck_.text("algo.evolve_scheme", "explicit") == "explicit" &&
         !deck_.has(key(species + ".variables")) &&
         !deck_.has(key(species + ".additional_variables")) &&
         std::ranges::none_of(std::array{"do_field_ionization", "do_qed", "addRealAttributes",
                                         "addIntegerAttributes", "save_previous_position"},
                              is_set);
}

std::optional<wire::Schema> WarpxTap::columns_of(const std::string& species) const {
  if (species == wire::fields_stream || !has_usual_columns(species)) return std::nullopt;
  wire::Schema columns{{"id", wire::Type::u64}};
  for (const std::string axis : {"x", "y", "z"})
    columns.push_back({axis, wire::Type::f64, "position/" + axis});
  for (const char* name : {"charge", "mass", "momentum_x", "momentum_y", "momentum_z", "weighting"})
    columns.push_back({name});
  return columns;
}

std::string WarpxTap::property(const std::string& species, const std::string& name) const {
  const std::string type = deck_.text(species + ".species_type");
  std::string usual;
  if (type == "electron" || type == "positron" || type == "proton") {
    usual =
        name == "mass" ? (type == "proton" ? "m_p" : "m_e") : (type == "electron" ? "-q_e" : "q_e");
  }
  return deck_.text(species + "." + name, usual);
}

void WarpxTap::read_in_place() {
  if (deck_.has(key("diag_lo")) || deck_.has(key("diag_hi"))) return;
  for (const std::string& name : std::exchange(species_, {})) {
    // WarpX writes a photon's momentum with an electron's mass.
    const bool is_plain = has_usual_columns(name) && !deck_.has_key_starting(key(name + ".")) &&
                          !property(name, "mass").empty() && !property(name, "charge").empty() &&
                          deck_.text(name + ".species_type") != "photon" &&
                          !is_listed(deck_.words("particles.photon_species"), name);
    (is_plain ? in_place_ : species_).push_back(name);
  }
}

std::vector<std::string> WarpxTap::keys() const {
  std::vector<std::string> keys;
  if (through_engine().empty()) {
    if (!every_) keys = {key("intervals=0"), key("dump_last_timestep=0")};
    return keys;
  }
  if (every_) {
    keys = {"diagnostics.enable=1",
            fmt::format("diagnostics.diags_names={} {}", fmt::join(diagnostics_, " "), diagnostic_),
            key("diag_type=Full"), key(fmt::format("intervals={}", *every_))};
  }
  keys.push_back(key(species_.empty() ? "write_species=0"
                                      : fmt::format("species={}", fmt::join(species_, " "))));
  if (!has_fields_) keys.push_back(key("fields_to_plot=none"));
  return keys;
}

Json WarpxTap::for_driver() const {
  if (in_place_.empty()) return {};
  Json species = Json::array();
  for (const std::string& name : in_place_)
    species.push_back(
        {{"name", name}, {"mass", property(name, "mass")}, {"charge", property(name, "charge")}});
  std::string intervals = every_ ? std::to_string(*every_) : deck_.text(key("intervals"));
  const bool at_end = deck_.is_on(key("dump_last_timestep"), true);
  // So the last step is tapped before WarpX's own output can round its velocities.
  if (at_end && deck_.has("max_step")) intervals += fmt::format(",{0}:{0}", deck_.text("max_step"));
  return {{"species", species},
          {"intervals", intervals},
          {"at_start",
           !deck_.has("amr.restart") || deck_.is_on("warpx.write_diagnostics_on_restart", false)},
          {"at_end", at_end},
          {"synchronizes", deck_.is_on("warpx.synchronize_velocity_for_diagnostics", true)}};
}

}  // namespace jitstager::apps
