#include "stager/control/commands.hpp"

#include "formats/posix/error.hpp"
#include "formats/wire/run/run_directory.hpp"
#include "smarttap/transport/call.hpp"

namespace jitstager::stager {
namespace {

/// Stager 0 sends a sign of life several times a second, for as long as it works on a command.
constexpr double least_timeout = 5;

}  // namespace

JITSTAGER_DEFINE_JSON(Change, stream, op, to_version, undoes, parameters, fields, ranks, at_step,
                      tags, transforms, arrays, selection, at_timestep, is_trial)
JITSTAGER_DEFINE_JSON(TrialResult, stream, ranks, version, warnings)
JITSTAGER_DEFINE_JSON(ChangeInterval, stream, every)
JITSTAGER_DEFINE_JSON(ChangeInterval::Reply, asked, unable)
JITSTAGER_DEFINE_JSON(FireTrigger, stream)
JITSTAGER_DEFINE_JSON(Adjustment, stream, placement, max_overhead, layers, max_delay)

void to_json(Json& encoded, const Agreed& value) {
  encoded = {
      {"stream", value.stream}, {"version", value.version}, {"first_step", value.first_step}};
  if (value.awaited_timestep) encoded["awaited_timestep"] = *value.awaited_timestep;
}

void from_json(const Json& encoded, Agreed& value) {
  value = {encoded.at("stream"), encoded.at("version"), encoded.at("first_step")};
  if (encoded.contains("awaited_timestep"))
    value.awaited_timestep = encoded["awaited_timestep"].get<int64_t>();
}

JITSTAGER_DEFINE_JSON(ChangeResult, changes, warnings, compile_seconds)

Json send_encoded_command(const std::string& out, const std::string& command) {
  if (!std::filesystem::is_directory(out)) throw UsageError("there is no run at " + out);
  const std::optional<wire::Contact> contact = wire::RunDirectory(out).read_contact();
  if (!contact) throw Error("no run is live at " + out);
  if (contact->addresses.empty()) {
    throw UsageError("the run at " + out + " has no stagers to ask: its transport is file or null");
  }
  try {
    return transport::Exchange({contact->host, contact->port}, contact->key, command,
                               std::max(contact->settings.timeout, least_timeout))
        .answer();
  } catch (const transport::Unreachable& error) {
    throw Error("no run answers at " + out + " (" + error.what() + "). Its contact file is stale " +
                "if the run was killed; if the run is on another host, launch it with --interface");
  }
}

}  // namespace jitstager::stager
