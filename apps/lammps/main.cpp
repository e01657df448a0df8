// jitstager-lammps [--fix 'N ATTRIBUTE ...'] [--compute '...']... [--element NAME]... -- ARGUMENTS
//
// LAMMPS with `fix smarttap` added. `jitstager lammps` starts it. With --fix, it taps an unchanged
// script: the computes and the fix are added just before each run.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <utility>

#include "apps/lammps/fix_smarttap.h"
#include "compute.h"
#include "domain.h"
#include "input.h"
#include "modify.h"
#include "update.h"

namespace jitstager::lammps {
namespace {

using namespace LAMMPS_NS;

constexpr const char* inserted_id = "atoms";

struct Insertion {
  std::string fix;
  std::vector<std::string> computes;
  std::vector<std::string> elements;
} insertion;

void register_fix(LAMMPS* lammps) {
  (*lammps->modify->fix_map)["smarttap"] = [](LAMMPS* owner, int count, char** words) -> Fix* {
    return new FixSmarttap(owner, count, words);
  };
}

/// After `pre no` LAMMPS keeps its lists of fixes from the last run, so those must not change.
bool skips_setup(const LAMMPS& lammps) {
  const std::vector<std::string> words(lammps.input->arg, lammps.input->arg + lammps.input->narg);
  const std::vector<std::string> option = {"pre", "no"};
  return lammps.update->first_update != 0 && !std::ranges::search(words, option).empty();
}

void insert_fix(LAMMPS* lammps) {
  Modify* modify = lammps->modify;
  if (insertion.fix.empty() || lammps->domain->box_exist == 0 || skips_setup(*lammps)) return;
  for (const std::string& compute : insertion.computes) {
    const std::vector<std::string> words = utils::split_words(compute);
    const int found = modify->find_compute(words.at(0));
    if (found < 0) {
      modify->add_compute(compute);
    } else if (!std::string(modify->compute[found]->style).starts_with(words.at(2))) {
      script_error(lammps, "--compute '" + compute + "' needs an ID that the script does not use");
    }
  }
  // It must be the last fix, to see what a dump would once all the others have acted.
  bigint last_output = -1;
  if (const int found = modify->find_fix(inserted_id); found >= 0) {
    const auto* ours = dynamic_cast<FixSmarttap*>(modify->fix[found]);
    if (ours == nullptr)
      script_error(lammps, "--every needs the fix ID 'atoms', which the script uses");
    if (found == modify->nfix - 1) return;
    last_output = ours->last_output;
    modify->delete_fix(found);
  }
  modify->add_fix(std::string(inserted_id) + " all smarttap " + insertion.fix);
  auto& added = dynamic_cast<FixSmarttap&>(*modify->fix[modify->nfix - 1]);
  added.last_output = last_output;
  added.elements = insertion.elements;
}

// `clear` forgets the fix's style, but a script must make a box again before it can define a fix.
constexpr std::array<std::pair<const char*, void (*)(LAMMPS*)>, 6> hooks = {
    {{"create_box", register_fix},
     {"read_data", register_fix},
     {"read_restart", register_fix},
     {"minimize", insert_fix},
     {"run", insert_fix},
     {"rerun", insert_fix}}};

template <size_t Index = 0>
void install_hooks(Input::CommandCreatorMap& commands) {
  static const Input::CommandCreator original = commands.at(hooks[Index].first);
  commands[hooks[Index].first] = [](LAMMPS* lammps) {
    hooks[Index].second(lammps);
    return original(lammps);
  };
  if constexpr (Index + 1 < hooks.size()) install_hooks<Index + 1>(commands);
}

}  // namespace
}  // namespace jitstager::lammps

int main(int count, char** arguments) {
  using namespace jitstager::lammps;
  int dashes = 1;
  for (; dashes + 1 < count && std::string(arguments[dashes]) != "--"; dashes += 2) {
    const std::string option = arguments[dashes];
    if (option == "--fix") insertion.fix = arguments[dashes + 1];
    if (option == "--compute") insertion.computes.emplace_back(arguments[dashes + 1]);
    if (option == "--element") insertion.elements.emplace_back(arguments[dashes + 1]);
  }
  MPI_Init(nullptr, nullptr);
  {
    LAMMPS_NS::LAMMPS lammps(count - dashes, arguments + dashes, MPI_COMM_WORLD);
    register_fix(&lammps);
    install_hooks(*lammps.input->command_map);
    lammps.input->file();
    LAMMPS_NS::FixSmarttap::close_streams();
  }
  MPI_Finalize();
}
