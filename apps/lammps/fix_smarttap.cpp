#include "fix_smarttap.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "domain.h"
#include "input.h"
#include "memory.h"
#include "modify.h"
#include "output.h"
#include "timer.h"
#include "universe.h"
#include "update.h"
#include "variable.h"

namespace LAMMPS_NS {
namespace {

using jitstager::lammps::find_compute;
using jitstager::lammps::script_error;

/// Before each hook, Kokkos copies off the GPU those per-atom arrays that `datamask_read` names.
/// Afterwards it takes those of `datamask_modify` for changed, and copies them back.
constexpr unsigned no_arrays = 0;
constexpr unsigned all_arrays = ~0U;

/// The ranks agree on the user's requests at each output, and otherwise after this many timesteps.
constexpr int request_period = 100;

struct Stream {
  smarttap* tap = nullptr;
  std::set<std::string> absences;  ///< Those that have been warned of, and still hold.
};

std::map<std::string, Stream> streams;

size_t size_of(smarttap_type type) {
  return type == SMARTTAP_TEXT ? SMARTTAP_TEXT_SIZE : type == SMARTTAP_I32 ? 4 : 8;
}

/// Holds a command's words in the form in which LAMMPS's functions take them.
class CommandWords {
 public:
  explicit CommandWords(std::vector<std::string> words) : words_(std::move(words)) {
    for (std::string& word : words_) pointers_.push_back(word.data());
  }
  int count() const { return static_cast<int>(pointers_.size()); }
  char** data() { return pointers_.data(); }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

// Since 2023 LAMMPS uses no compute that has missed the start of the run, unless it is told to.
template <class SomeCompute>
auto mark_as_initialised(SomeCompute& compute, int /*preferred*/)
    -> decltype(compute.init_flags()) {
  compute.init_flags();
}
void mark_as_initialised(Compute& /*compute*/, double /*fallback*/) {}

/// No hook of a fix tells which of a minimizer's many evaluations of the forces ends an iteration.
/// Dumps are written just then. So the fix adds a dump of this compute, which has no values and
/// calls the fix back.
class MinimizerCallback : public Compute {
 public:
  MinimizerCallback(LAMMPS* lammps, int count, char** words) : Compute(lammps, count, words) {
    local_flag = 1;
    size_local_rows = size_local_cols = 0;
  }
  void init() override {}
  void compute_local() override {
    invoked_local = update->ntimestep;
    fix->output_in_minimizer();
  }

  FixSmarttap* fix = nullptr;
};

}  // namespace

FixSmarttap::FixSmarttap(LAMMPS* lammps, int count, char** words) : Fix(lammps, count, words) {
  if (count < 5)
    script_error(lmp, "Illegal fix smarttap command; it is: fix ID group smarttap N attribute ...");
  set_interval(words[3]);
  dynamic_group_allow = 1;
  datamask_read = datamask_modify = no_arrays;
  wanted_.assign(words + 4, words + count);
  const bool is_added = std::strcmp(id, added_id) == 0;
  stream_ = is_added ? "atoms" : id;
  if (universe->nworlds > 1) stream_ += std::to_string(universe->iworld);
  // As in a dump's line, a name that means nothing yet is taken for a mistake.
  if (!is_added) {
    for (const std::string& absence : find_readers()) {
      if (absence.find("typelabel") != 0) script_error(lmp, "fix smarttap cannot give " + absence);
    }
  }

  Stream& stream = streams[stream_];
  const int code = stream.tap != nullptr
                       ? SMARTTAP_OK
                       : smarttap_open(&stream.tap, stream_.c_str(), comm->me, comm->nprocs);
  tap_ = stream.tap;
  check(code);
  smarttap_interval_requested(tap_);
}

void FixSmarttap::flush_streams() {
  for (const auto& [name, stream] : streams) smarttap_flush(stream.tap);
}

void FixSmarttap::close_streams() {
  for (const auto& [name, stream] : std::exchange(streams, {})) {
    if (smarttap_close(stream.tap) != SMARTTAP_OK)
      std::fprintf(stderr, "WARNING: fix %s: %s\n", name.c_str(), smarttap_error(nullptr));
  }
}

void FixSmarttap::set_interval(const std::string& text) {
  const bool is_variable = text.rfind("v_", 0) == 0;
  variable_ = is_variable ? text.substr(2) : "";
  every_ = is_variable ? 0 : utils::inumeric(FLERR, text.c_str(), false, lmp);
  if (!is_variable && every_ <= 0)
    script_error(lmp, "Illegal fix smarttap command; N must be above zero");
  // LAMMPS reads this only as a run begins, and the interval may change during the run.
  nevery = 1;
}

int FixSmarttap::modify_param(int count, char** words) {
  if (const int taken = selection_.take_setting(lmp, count, words); taken > 0) return taken;
  if (count < 2) return 0;
  const std::string keyword = words[0];
  const std::string value = words[1];
  const auto after_prefix = [&](const char* prefix) {
    if (value.rfind(prefix, 0) != 0)
      script_error(lmp, keyword + " needs a name that starts with " + prefix);
    return value.substr(2);
  };
  if (keyword == "element") {
    if (count < atom->ntypes + 1)
      script_error(lmp, "fix_modify element needs a name for each atom type");
    elements_.assign(words + 1, words + 1 + atom->ntypes);
    for (const std::string& element : elements_) {
      if (element.size() > SMARTTAP_TEXT_SIZE)
        script_error(lmp, "The element name " + element + " is too long");
    }
    return atom->ntypes + 1;
  }
  if (keyword == "attr") {
    wanted_globals_.push_back(value);
  } else if (keyword == "every") {
    set_interval(value);
  } else if (keyword == "delay") {
    delay_ = utils::bnumeric(FLERR, words[1], false, lmp);
  } else if (keyword == "first") {
    wants_first_ = value == "yes" || value == "on" || value == "true" || value == "1";
  } else if (keyword == "skip") {
    skip_variable_ = after_prefix("v_");
  } else if (keyword == "refresh") {
    refreshed_compute_ = after_prefix("c_");
  } else {
    return 0;
  }
  return 2;
}

std::set<std::string> FixSmarttap::find_readers() {
  jitstager::lammps::ColumnContext context{lmp, igroup, every_, &elements_};
  selection_.init(context);
  CommandWords wanted(wanted_);
  char** expanded = nullptr;
  const int count = utils::expand_args(FLERR, wanted.count(), wanted.data(), 1, expanded, lmp);
  const std::vector<std::string> names(expanded, expanded + count);
  if (expanded != wanted.data()) {
    for (int c = 0; c < count; ++c) delete[] expanded[c];
    memory->sfree(static_cast<void*>(expanded));
  }

  std::set<std::string> absences;
  columns_.clear();
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) != name) continue;
    const auto [read, absence] = find_reader(*name, context);
    if (read) columns_.emplace_back(*name, read);
    if (!read) absences.insert(*name + ": " + absence);
  }
  gathered_.resize(columns_.size());
  globals_.clear();
  for (std::string name : wanted_globals_) {
    const auto [read, absence] = find_global_reader(name, context);
    if (!read) absences.insert(std::string(name).append(": ").append(absence));
    // A snippet names an attribute as it does a member, so c_a[1] becomes c_a_1.
    std::replace(name.begin(), name.end(), '[', '_');
    name.erase(std::remove(name.begin(), name.end(), ']'), name.end());
    if (read) globals_.emplace_back(name, read);
  }
  return absences;
}

void FixSmarttap::init() {
  remove_minimizer_dump();
  if (!is_enabled) return;
  const std::set<std::string> absences = find_readers();
  // Commands such as write_data initialise the fixes too, but give no output.
  if (update->whichflag == 0) return;
  const std::set<std::string> known = std::exchange(streams[stream_].absences, absences);
  for (const std::string& absence : absences) {
    if (known.count(absence) > 0 || comm->me != 0) continue;
    warn("the steps from timestep " + std::to_string(update->ntimestep) + " lack " + absence);
  }
  for (const std::string& name : {variable_, skip_variable_}) {
    const int found = name.empty() ? 0 : input->variable->find(name.c_str());
    if (!name.empty() && (found < 0 || input->variable->equalstyle(found) == 0))
      script_error(lmp, "fix smarttap needs an equal-style variable called " + name);
  }
  if (update->whichflag == 1) datamask_read = all_arrays;
  if (selection_.is_everything())
    smarttap_reserve(tap_, sizeof(double) * columns_.size() * atom->nlocal);
}

/// The dump is added here and not in init(), because the second stage of `neb` skips that.
void FixSmarttap::min_setup(int /*virial_flag*/) {
  if (smarttap_active(tap_) == 0 || !is_enabled || update->restrict_output != 0 ||
      has_minimizer_dump_)
    return;
  (*modify->compute_map)["smarttap/callback"] = [](LAMMPS* owner, int count,
                                                   char** words) -> Compute* {
    return new MinimizerCallback(owner, count, words);
  };
  const std::string name = std::string(id) + "_minimize";
  modify->add_compute(name + " all smarttap/callback");
  auto& callback = dynamic_cast<MinimizerCallback&>(*find_compute(lmp, name));
  callback.fix = this;
  mark_as_initialised(callback, 0);
  CommandWords dump(
      {name, "all", "local", std::to_string(std::max(every_, 1)), "/dev/null", "c_" + name});
  output->add_dump(dump.count(), dump.data());
  CommandWords first({name, "first", wants_first_ && last_output < 0 ? "yes" : "no"});
  output->modify_dump(first.count(), first.data());
  output->init();
  has_minimizer_dump_ = true;
  next_output_ = -1;
}

void FixSmarttap::remove_minimizer_dump() {
  if (!std::exchange(has_minimizer_dump_, false)) return;
  std::string name = std::string(id) + "_minimize";
  output->delete_dump(name.data());
  modify->delete_compute(name);
}

void FixSmarttap::output_in_minimizer() {
  const bigint now = update->ntimestep;
  if (every_ > 0 || now == next_output_ || (wants_first_ && last_output < 0)) write_step();
  agree_on_requests();
  if (now >= next_output_) schedule_next();
  // With a variable the dump is written at each iteration, and any may be the last.
  modify->addstep_compute_all(every_ > 0 ? next_output_ : now + 1);
}

void FixSmarttap::setup(int /*virial_flag*/) {
  datamask_read = no_arrays;
  if (smarttap_active(tap_) == 0 || !is_enabled) return;
  modify->clearstep_compute();
  if ((every_ > 0 && update->ntimestep % every_ == 0) || (wants_first_ && last_output < 0))
    write_step();
  schedule_next();
  // Computes that were not used just now must also be ready at the next output.
  modify->addstep_compute_all(next_output_);
}

/// This is our last hook before end_of_step, and so the place to ask Kokkos for the atoms.
void FixSmarttap::end_computing() {
  smarttap_phase(tap_, SMARTTAP_COMMUNICATE);
  if (update->ntimestep == next_output_ && is_enabled) datamask_read = all_arrays;
}

/// As with `fix halt ... error soft`, this run ends, later ones are skipped, and the script's other
/// commands are carried out. Replicas would wait for each other, so they are not stopped.
int FixSmarttap::agree_on_requests() {
  std::array<int, 2> requests{smarttap_stop_requested(tap_), smarttap_interval_requested(tap_)};
  if (comm->nprocs > 1) MPI_Bcast(requests.data(), sizeof requests, MPI_BYTE, 0, world);
  const auto [stops, interval] = requests;
  const bool has_replicas = universe->nworlds > 1 && update->multireplica != 0;
  if (stops == 0 || has_replicas || timer->is_timeout()) return interval;
  if (comm->me == 0)
    warn("stopping the run at timestep " + std::to_string(update->ntimestep) + ", as asked");
  timer->force_timeout();
  return interval;
}

void FixSmarttap::change_interval(int every) {
  const int before = std::exchange(every_, every);
  for (const std::string& absence : find_readers()) {
    if (streams[stream_].absences.count(absence) > 0) continue;
    if (comm->me == 0)
      warn("the interval stays, as one of " + std::to_string(every) + " would lack " + absence);
    every_ = before;
    find_readers();
    return;
  }
  variable_.clear();
  schedule_next();
  modify->addstep_compute_all(next_output_);
}

void FixSmarttap::end_of_step() {
  if (update->ntimestep != next_output_ && update->ntimestep % request_period != 0) return;
  const int interval = agree_on_requests();
  if (!is_enabled) return;
  if (update->ntimestep == next_output_) output_in_dynamics();
  if (std::exchange(requested_interval_, interval) != interval) change_interval(interval);
}

void FixSmarttap::output_in_dynamics() {
  datamask_read = no_arrays;
  modify->clearstep_compute();
  const bool has_used_computes = write_step();
  schedule_next();
  if (has_used_computes) {
    modify->addstep_compute(next_output_);
  } else {
    modify->addstep_compute_all(next_output_);
  }
}

double FixSmarttap::equal_variable(const std::string& name) const {
  return input->variable->compute_equal(input->variable->find(name.c_str()));
}

void FixSmarttap::schedule_next() {
  const bigint now = update->ntimestep;
  bigint interval = every_;
  if (every_ == 0) {
    // As for `dump_modify every`, the variable gives the next timestep. Where that would be an
    // error, because the value is not in the future, it is taken as the interval.
    next_output_ = static_cast<bigint>(equal_variable(variable_));
    if (next_output_ > now) return;
    interval = std::max<bigint>(next_output_, 1);
  }
  next_output_ = (now / interval + 1) * interval;
}

bool FixSmarttap::write_step() {
  const bigint now = update->ntimestep;
  if (std::exchange(last_output, now) == now || now < delay_) return false;
  if (!skip_variable_.empty() && equal_variable(skip_variable_) != 0) return false;
  std::vector<Values> columns;
  columns.reserve(columns_.size());
  for (const auto& [name, read] : columns_) columns.push_back(read());

  size_t count = atom->nlocal;
  if (!selection_.is_everything()) {
    const std::vector<int>& chosen = selection_.choose(lmp);
    count = chosen.size();
    for (size_t c = 0; c < columns.size(); ++c)
      columns[c] = gather(columns[c], chosen, gathered_[c]);
  }

  describe_step();
  for (size_t c = 0; c < columns.size(); ++c) {
    check(smarttap_field(tap_, columns_[c].first.c_str(), columns[c].type, columns[c].first,
                         columns[c].stride));
  }
  check(smarttap_end(tap_, count));
  if (const char* warning = smarttap_warning(tap_)) warn(warning);
  if (Compute* compute = find_compute(lmp, refreshed_compute_)) compute->refresh();
  return true;
}

void FixSmarttap::describe_step() {
  // A variable may raise an error, which must not leave a step open.
  std::vector<double> values;
  values.reserve(globals_.size());
  for (const auto& [name, read] : globals_) values.push_back(read());
  const double time =
      update->atime + static_cast<double>(update->ntimestep - update->atimestep) * update->dt;
  std::string boundary;
  for (const auto& sides : domain->boundary) {
    boundary += std::string(boundary.empty() ? "" : " ") + "pfsm"[sides[0]] + "pfsm"[sides[1]];
  }
  const std::array<double, 3> tilt{domain->xy, domain->xz, domain->yz};
  check(smarttap_begin(tap_, update->ntimestep, time));
  check(smarttap_units(tap_, update->unit_style));
  check(smarttap_attribute(tap_, "dt", update->dt));
  for (size_t g = 0; g < values.size(); ++g)
    check(smarttap_attribute(tap_, globals_[g].first.c_str(), values[g]));
  check(smarttap_box(tap_, domain->boxlo, domain->boxhi,
                     domain->triclinic != 0 ? tilt.data() : nullptr, boundary.c_str()));
}

FixSmarttap::Values FixSmarttap::gather(const Values& all, const std::vector<int>& atoms,
                                        std::vector<char>& into) const {
  const size_t size = size_of(all.type);
  into.resize(atoms.size() * size);
  for (size_t a = 0; a < atoms.size(); ++a)
    std::memcpy(&into[a * size], static_cast<const char*>(all.first) + atoms[a] * all.stride, size);
  return {all.type, into.data(), static_cast<ptrdiff_t>(size)};
}

void FixSmarttap::warn(const std::string& message) const {
  error->warning(FLERR, "fix " + stream_ + ": " + message);
}

void FixSmarttap::check(int code) {
  if (code != SMARTTAP_OK &&
      std::exchange(last_warning_, smarttap_error(tap_)) != smarttap_error(tap_))
    warn(last_warning_);
}

}  // namespace LAMMPS_NS
