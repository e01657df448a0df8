#include "insertion.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "atom.h"
#include "compute.h"
#include "domain.h"
#include "fix_smarttap.h"
#include "input.h"
#include "lammps_command.h"
#include "modify.h"
#include "update.h"

namespace jitstager::lammps {
namespace {

using namespace LAMMPS_NS;
using Words = std::vector<std::string>;

struct Insertion {
  std::map<std::string, Words> options;
  Words fix;  ///< N and the columns. It is empty while nothing is to be tapped.
  std::vector<Words> settings;
  bool is_new_dump = false;
  bool is_changed = false;
} insertion;

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  return pointers;
}

FixSmarttap* find_tap(LAMMPS* lammps, const char* id) {
  return dynamic_cast<FixSmarttap*>(find_fix(lammps, id));
}

class DumpCommand : public Command {
 public:
  using Command::Command;

  void command(int count, char** words) override {
    const std::string action = words[0];
    insertion.is_changed = true;
    if (action == "modify") {
      insertion.settings.emplace_back(words + 1, words + count);
    } else if (action == "define") {
      insertion.fix.assign(words + 2, words + count);
      insertion.settings = {{"group", words[1]}};
      insertion.is_new_dump = true;
    } else {
      // The fix stays, because a run that skips its setup would still call it.
      insertion.fix.clear();
      if (FixSmarttap* fix = find_tap(lmp, FixSmarttap::added_id)) fix->is_enabled = false;
    }
  }
};

/// `clear` forgets the fix's style and all dumps, but a script must then make a box again.
void begin_system(LAMMPS* lammps) {
  (*lammps->modify->fix_map)["smarttap"] = [](LAMMPS* owner, int count, char** words) -> Fix* {
    return new FixSmarttap(owner, count, words);
  };
  if (lammps->domain->box_exist == 0 && insertion.options["every"].empty()) insertion.fix.clear();
}

/// After `pre no` LAMMPS keeps its lists of fixes from the last run, so those must not change.
bool skips_setup(const LAMMPS& lammps) {
  const Words words(lammps.input->arg, lammps.input->arg + lammps.input->narg);
  const auto pre = std::find(words.begin(), words.end(), "pre");
  return lammps.update->first_update != 0 && words.end() - pre > 1 &&
         (pre[1] == "no" || pre[1] == "off" || pre[1] == "false" || pre[1] == "0");
}

void add_computes(LAMMPS* lammps) {
  for (const std::string& line : insertion.options["compute"]) {
    const Words words = utils::split_words(line);
    const Compute* found = find_compute(lammps, words.at(0));
    if (found == nullptr) {
      lammps->modify->add_compute(line);
    } else if (std::string(found->style).rfind(words.at(2), 0) != 0) {
      script_error(lammps, "--compute '" + line + "' needs an ID that the script does not use");
    }
  }
}

void apply_settings(LAMMPS* lammps, FixSmarttap& fix) {
  std::vector<Words> settings = insertion.settings;
  for (const std::string& name : insertion.options["attribute"]) settings.push_back({"attr", name});
  if (Words elements = insertion.options["element"]; !elements.empty()) {
    elements.resize(lammps->atom->ntypes, "C");
    elements.insert(elements.begin(), "element");
    settings.push_back(elements);
  }
  for (Words& words : settings) {
    if (!words.empty())
      fix.modify_params(static_cast<int>(words.size()), pointers_to(words).data());
  }
}

void insert_fix(LAMMPS* lammps) {
  Modify* modify = lammps->modify;
  if (insertion.fix.empty() || lammps->domain->box_exist == 0 || skips_setup(*lammps)) return;
  add_computes(lammps);
  // It must be the last fix, to see what a dump would once all the others have acted. It takes the
  // place of a `fix atoms smarttap` of the script's own, whose stream it shares.
  bigint last_output = -1;
  for (const char* id : {"atoms", FixSmarttap::added_id}) {
    const FixSmarttap* old = find_tap(lammps, id);
    if (old == nullptr) continue;
    if (id == FixSmarttap::added_id && old == modify->fix[modify->nfix - 1] &&
        !insertion.is_changed)
      return;
    last_output = std::max(last_output, old->last_output);
    modify->delete_fix(id);
  }
  Words words{FixSmarttap::added_id, "all", "smarttap"};
  words.insert(words.end(), insertion.fix.begin(), insertion.fix.end());
  modify->add_fix(static_cast<int>(words.size()), pointers_to(words).data());
  FixSmarttap& added = *find_tap(lammps, FixSmarttap::added_id);
  added.last_output = std::exchange(insertion.is_new_dump, false) ? -1 : last_output;
  apply_settings(lammps, added);
  insertion.is_changed = false;
}

struct Hook {
  const char* command;
  void (*before)(LAMMPS*);
};

constexpr std::array<Hook, 14> hooks = {{{"create_box", begin_system},
                                         {"read_data", begin_system},
                                         {"read_restart", begin_system},
                                         {"run", insert_fix},
                                         {"rerun", insert_fix},
                                         {"minimize", insert_fix},
                                         {"neb", insert_fix},
                                         {"neb/spin", insert_fix},
                                         {"temper", insert_fix},
                                         {"temper/grem", insert_fix},
                                         {"temper/npt", insert_fix},
                                         {"hyper", insert_fix},
                                         {"prd", insert_fix},
                                         {"tad", insert_fix}}};

template <size_t Index = 0>
void install_hooks(Input::CommandCreatorMap& commands) {
  static Input::CommandCreator original = nullptr;
  const Input::CommandCreator hooked = [](LAMMPS* lammps) {
    hooks[Index].before(lammps);
    return original(lammps);
  };
  const auto found = commands.find(hooks[Index].command);
  if (found != commands.end() && found->second != hooked)
    original = std::exchange(found->second, hooked);
  if constexpr (Index + 1 < hooks.size()) install_hooks<Index + 1>(commands);
}

/// Takes the variable out of the environment, so that a LAMMPS that the script starts is not
/// tapped.
void read_options() {
  const char* text = std::getenv("JITSTAGER_LAMMPS_TAP");
  if (text == nullptr) return;
  std::istringstream lines(text);
  for (std::string key, value; std::getline(lines, key, ' ') && std::getline(lines, value);)
    insertion.options[key].push_back(value);
  ::unsetenv("JITSTAGER_LAMMPS_TAP");
  insertion.fix = insertion.options["every"];
  const Words& columns = insertion.options["column"];
  insertion.fix.insert(insertion.fix.end(), columns.begin(), columns.end());
}

}  // namespace

void install_fix(LAMMPS* lammps) {
  read_options();
  begin_system(lammps);
  install_hooks(*lammps->input->command_map);
  (*lammps->input->command_map)["smarttap_dump"] = [](LAMMPS* owner) -> Command* {
    return new DumpCommand(owner);
  };
}

}  // namespace jitstager::lammps
