// jitstager-relay: under `stage --from`, each stager starts one to read the upstream run. It
// subscribes to a share of each step and feeds that to a tap, so the downstream run (the branch)
// works just as it would with a simulation. It is a separate process because HDF5 is not
// thread-safe.
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "apps/feeder/feeder.hpp"
#include "formats/files/journal.hpp"
#include "formats/files/step_source.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"
#include "formats/wire/data/text.hpp"
#include "stager/live/subscription.hpp"

namespace jitstager::apps {
namespace {

/// The attribute that holds a step's index in the upstream run.
constexpr const char* source_attribute = "source_step";

/// Where an earlier launch of this branch left off. Throws UsageError if what the source has now
/// does not follow on from there.
uint64_t first_wanted(const stager::Launch& launch, const std::string& stream) {
  const auto steps = wire::Catalogue(wire::RunDirectory(launch.out)).steps()[stream];
  if (steps.empty()) return 0;
  const auto& [step, location] = *steps.rbegin();
  const wire::StepInfo info =
      files::read_step_header(location, stream, step, files::no_datasets).info;
  const wire::Attribute* attribute = info.find_attribute(source_attribute);
  if (attribute == nullptr) return 0;
  const auto last = static_cast<uint64_t>(attribute->number);
  files::JournalContents source =
      files::read_journal(wire::RunDirectory(launch.upstream).journal());
  if (source.steps[stream].contains(last) && source.steps[stream][last].timestep != info.timestep)
    throw UsageError(launch.upstream + " has been replaced since this branch was made from it");
  if (source.superseded[stream].contains(last) && !launch.rewinds)
    throw UsageError(launch.upstream +
                     " has gone back to a checkpoint; give this branch --rewind too");
  return last + 1;
}

void pass_on(smarttap* tap, const stager::Delivery& step) {
  const files::StepHeader& header = step.header;
  if (step.missed > 0) {
    warn(fmt::format(
        "{} missed before step {}: the run has removed what came before, or stores none",
        counted_as_subject(step.missed, "step"), header.summary.step));
  }
  wire::StepInfo info = header.info;
  std::erase_if(info.attributes,
                [](const auto& attribute) { return attribute.name == source_attribute; });
  info.attributes.push_back({source_attribute, static_cast<double>(header.summary.step)});
  files::StepData data = step.data;
  data.tables = {data.records().select(files::given_columns(data.records().schema))};
  feed_block(tap, info, data,
             header.began != 0 ? std::optional(Origin{header.began, header.interval_began})
                               : std::nullopt);
}

int relay(const stager::Launch& launch, uint32_t rank, uint32_t ranks) {
  stager::SubscribeOptions options{launch.upstream, launch.upstream_stream,  {}, false, {}, rank,
                                   ranks,           launch.first_tap_timeout};
  options.stream = stager::Subscription(options).await_stream();
  if (options.stream.empty()) return 0;
  // If the upstream run does not keep its files, different relays could miss different steps. So
  // relay 0 takes all the rows.
  const auto launches = files::read_journal(wire::RunDirectory(launch.upstream).journal()).launches;
  const auto upstream = launches.empty() ? stager::Launch() : launches.back().get<stager::Launch>();
  if (!upstream.stores || upstream.keep_last > 0) {
    if (rank > 0) return 0;
    options.ranks = 1;
  }
  options.arrays.emplace();
  stager::Subscription source(options);
  source.seek(first_wanted(launch, options.stream));

  ::setenv("JITSTAGER_OUT", launch.out.c_str(), 1);
  smarttap* tap = nullptr;
  if (smarttap_open(&tap, options.stream.c_str(), static_cast<int>(rank),
                    static_cast<int>(options.ranks)) != SMARTTAP_OK)
    throw Error(smarttap_error(tap));
  while (!source.has_ended()) {
    if (const auto step = source.next(1)) pass_on(tap, *step);
  }
  if (source.missed() > 0)
    warn(fmt::format("{} missed at the end", counted_as_subject(source.missed(), "step")));
  if (smarttap_close(tap) != SMARTTAP_OK) throw Error(smarttap_error(nullptr));
  return 0;
}

}  // namespace
}  // namespace jitstager::apps

int main() {
  using namespace jitstager;
  return exit_status_of([] {
    const auto message =
        posix::receive_message(posix::File(STDIN_FILENO, "the stager"), SIZE_MAX, HUGE_VAL);
    if (!message) return 1;
    const auto start = std::get<0>(wire::from_message<std::variant<stager::StartRelay>>(*message));
    return apps::relay(start.launch, start.rank, start.ranks);
  });
}
