#include "fix_smarttap.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "input.h"
#include "memory.h"
#include "modify.h"
#include "update.h"
#include "variable.h"

namespace LAMMPS_NS {
namespace {

using jitstager::lammps::find_reader;
using jitstager::lammps::script_error;

std::map<std::string, smarttap*> streams;

size_t size_of(smarttap_type type) {
  return type == SMARTTAP_TEXT ? SMARTTAP_TEXT_SIZE : type == SMARTTAP_I32 ? 4 : 8;
}

}  // namespace

FixSmarttap::FixSmarttap(LAMMPS* lammps, int count, char** words) : Fix(lammps, count, words) {
  if (count < 5)
    script_error(lmp, "Illegal fix smarttap command; it is: fix ID group smarttap N attribute ...");
  if (std::strncmp(words[3], "v_", 2) == 0) {
    variable_ = words[3] + 2;
  } else {
    every_ = utils::inumeric(FLERR, words[3], false, lmp);
    if (every_ <= 0) script_error(lmp, "Illegal fix smarttap command; N must be above zero");
  }
  nevery = std::max(every_, 1);
  dynamic_group_allow = 1;

  char** expanded = nullptr;
  const int columns = utils::expand_args(FLERR, count - 4, words + 4, 1, expanded, lmp);
  for (int c = 0; c < columns; ++c) {
    if (std::count(names_.begin(), names_.end(), expanded[c]) == 0)
      names_.emplace_back(expanded[c]);
    if (expanded != words + 4) delete[] expanded[c];
  }
  if (expanded != words + 4) memory->sfree(static_cast<void*>(expanded));
  selected_.resize(names_.size());
  FixSmarttap::init();

  const bool is_open = streams.count(id) > 0;
  const int code = is_open ? SMARTTAP_OK : smarttap_open(&streams[id], id, comm->me, comm->nprocs);
  tap_ = streams[id];
  check(code);
}

void FixSmarttap::close_streams() {
  for (const auto& [name, tap] : std::exchange(streams, {})) {
    if (smarttap_close(tap) != SMARTTAP_OK)
      std::fprintf(stderr, "WARNING: fix %s: %s\n", name.c_str(), smarttap_error(nullptr));
  }
}

int FixSmarttap::modify_param(int count, char** words) {
  if (std::strcmp(words[0], "element") != 0) return 0;
  if (count < atom->ntypes + 1)
    script_error(lmp, "fix_modify element needs a name for each atom type");
  elements.assign(words + 1, words + 1 + atom->ntypes);
  for (const std::string& element : elements) {
    if (element.size() > SMARTTAP_TEXT_SIZE)
      script_error(lmp, "The element name " + element + " is too long");
  }
  return atom->ntypes + 1;
}

void FixSmarttap::init() {
  readers_.clear();
  for (const std::string& name : names_)
    readers_.push_back(find_reader(name, {lmp, igroup, every_, &elements}));
  if (variable_.empty()) return;
  const int found = input->variable->find(variable_.c_str());
  if (found < 0 || input->variable->equalstyle(found) == 0) {
    script_error(lmp, "fix smarttap needs an equal-style variable called " + variable_);
  }
}

void FixSmarttap::setup(int /*virial_flag*/) {
  if (smarttap_active(tap_) == 0) return;
  modify->clearstep_compute();
  if (every_ > 0 && update->ntimestep % every_ == 0) output();
  schedule_next();
  // Computes that were not used just now must also be ready at the next output.
  modify->addstep_compute_all(next_output_);
}

void FixSmarttap::min_setup(int /*virial_flag*/) {
  if (comm->me == 0)
    error->warning(FLERR, std::string("fix ") + id + " gives no output during minimize");
}

void FixSmarttap::end_of_step() {
  if (update->ntimestep != next_output_) return;
  modify->clearstep_compute();
  output();
  schedule_next();
  modify->addstep_compute(next_output_);
}

void FixSmarttap::schedule_next() {
  const bigint now = update->ntimestep;
  bigint interval = every_;
  if (every_ == 0) {
    // As for `dump_modify every`, the variable gives the next timestep. Where that would be an
    // error, because the value is not in the future, it is taken as the interval.
    next_output_ = static_cast<bigint>(
        input->variable->compute_equal(input->variable->find(variable_.c_str())));
    if (next_output_ > now) return;
    interval = std::max<bigint>(next_output_, 1);
  }
  next_output_ = (now / interval + 1) * interval;
}

void FixSmarttap::output() {
  if (std::exchange(last_output, update->ntimestep) == update->ntimestep) return;
  std::vector<Values> columns;
  columns.reserve(readers_.size());
  for (const Reader& read : readers_) columns.push_back(read());

  size_t count = atom->nlocal;
  if (igroup != 0) {
    members_.clear();
    for (int i = 0; i < atom->nlocal; ++i) {
      if ((atom->mask[i] & groupbit) != 0) members_.push_back(i);
    }
    count = members_.size();
    for (size_t c = 0; c < columns.size(); ++c) columns[c] = select_group(columns[c], selected_[c]);
  }

  describe_step();
  for (size_t c = 0; c < columns.size(); ++c) {
    check(smarttap_field(tap_, names_[c].c_str(), columns[c].type, columns[c].first,
                         columns[c].stride));
  }
  check(smarttap_end(tap_, count));
  if (const char* warning = smarttap_warning(tap_))
    error->warning(FLERR, std::string("fix ") + id + ": " + warning);
}

void FixSmarttap::describe_step() {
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
  check(smarttap_box(tap_, domain->boxlo, domain->boxhi,
                     domain->triclinic != 0 ? tilt.data() : nullptr, boundary.c_str()));
}

FixSmarttap::Values FixSmarttap::select_group(const Values& all,
                                              std::vector<char>& selected) const {
  const size_t size = size_of(all.type);
  selected.resize(members_.size() * size);
  for (size_t m = 0; m < members_.size(); ++m) {
    std::memcpy(&selected[m * size], static_cast<const char*>(all.first) + members_[m] * all.stride,
                size);
  }
  return {all.type, selected.data(), static_cast<ptrdiff_t>(size)};
}

void FixSmarttap::check(int code) {
  if (code == SMARTTAP_OK ||
      std::exchange(last_warning_, smarttap_error(tap_)) == smarttap_error(tap_))
    return;
  error->warning(FLERR, std::string("fix ") + id + ": " + last_warning_);
}

}  // namespace LAMMPS_NS
