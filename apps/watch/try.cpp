// `try`.
#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/printing.hpp"
#include "apps/steer/steer.hpp"
#include "apps/watch/candidate.hpp"
#include "apps/watch/commands.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {

int try_on_run(const Options& options) {
  constexpr size_t points_in_png = 300000;
  if (!options.op.is_given()) throw UsageError("say what to try: -e, -f, --set or --fields");
  const std::string& png = options.report.png;
  // The step may be minutes away.
  if (!png.empty() && ::access(std::filesystem::absolute(png).parent_path().c_str(), W_OK) != 0)
    throw UsageError("cannot write " + png + ", as its directory is missing or read-only");
  catch_interrupts();
  const CandidateResult result =
      run_candidate(options.out, change_for(options), png.empty() ? 0 : points_in_png);
  if (!result.warnings.empty()) warn(result.warnings);
  print(options.json ? to_text(result.as_json(), 2) + "\n" : result.as_text());
  if (png.empty()) return 0;
  write_png(png, result);
  if (const auto plane = result.plane(); plane && !options.json) {
    print(fmt::format("{} has {} across and {} upwards, with the kept records in orange.\n", png,
                      result.axes[plane->first], result.axes[plane->second]));
  }
  return 0;
}

}  // namespace jitstager::apps
