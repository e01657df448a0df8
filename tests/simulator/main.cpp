// Runs seeds, and prints each one that fails. README.md has the details.
#include <fmt/format.h>
#include <unistd.h>

#include <bit>
#include <charconv>
#include <csignal>
#include <optional>
#include <string_view>
#include <vector>

#include "tests/simulator/seed_run.hpp"

namespace {

using jitstager::simulator::Totals;

std::string crash_message;

void report_crash(int signal) {
  [[maybe_unused]] const ssize_t written =
      ::write(STDOUT_FILENO, crash_message.data(), crash_message.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::optional<uint64_t> number_in(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

int run_seeds(uint64_t first, uint64_t count, bool traces) {
  Totals totals;
  uint64_t failures = 0;
  for (uint64_t seed = first; seed - first < count; ++seed) {
    crash_message = fmt::format("seed {} fails: it crashed\n", seed);
    try {
      run_seed(seed, traces, totals);
    } catch (const std::exception& error) {
      ++failures;
      fmt::print("seed {} fails: {}\n", seed, error.what());
    }
  }
  fmt::print(
      "{} of {} seeds pass. They had {} launches, {} simulations, {} changes of operator, {} "
      "stored steps ({} renumbered) and {} gaps.\n",
      count - failures, count, totals.launches, totals.simulations, totals.operator_changes,
      totals.steps_stored, totals.steps_renumbered, totals.gaps);
  if (const std::vector<uint64_t>& seeds = totals.seeds_with_refused_steps; !seeds.empty()) {
    fmt::print(
        "In {} seeds, such as {}, a step became a gap because its taps had cooked it with "
        "different operators.\n",
        seeds.size(), seeds.front());
  }
  if (failures > 0 && !traces) fmt::print("`./dev simulate --trace SEED` shows one seed's run.\n");
  return failures == 0 ? 0 : 1;
}

/// Each doubling of the stagers gives stager 0 one more child in the tree. A child may cost half as
/// much again as the only child among two stagers does, since the count varies with the timing.
int check_messages() {
  const double for_two = jitstager::simulator::leader_messages_per_step(2);
  fmt::print("With 2 stagers, stager 0 has {} messages for a step.\n", for_two);
  bool is_logarithmic = true;
  for (const uint32_t stagers : {10U, 100U, 1000U}) {
    const double messages = jitstager::simulator::leader_messages_per_step(stagers);
    fmt::print("With {} stagers, stager 0 has {} messages for a step.\n", stagers, messages);
    is_logarithmic &= messages <= 1.5 * for_two * std::bit_width(stagers);
  }
  return is_logarithmic ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int signal : {SIGSEGV, SIGABRT, SIGFPE}) std::signal(signal, report_crash);
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "--trace" && number_in(words[1]))
    return run_seeds(*number_in(words[1]), 1, true);
  if (words.size() == 1 && words[0] == "--messages") return check_messages();
  const auto count = words.empty() ? std::nullopt : number_in(words[0]);
  const auto first = words.size() == 2 ? number_in(words[1]) : 1;
  if (count > 0 && first && words.size() <= 2) return run_seeds(*first, *count, false);
  fmt::print(stderr, "usage: jitstager-simulate SEEDS [FIRST_SEED] | --trace SEED | --messages\n");
  return 2;
}
