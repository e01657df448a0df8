#include "smarttap_selection.h"

#include <algorithm>
#include <map>

#include "atom.h"
#include "domain.h"
#include "group.h"
#include "region.h"

namespace jitstager::lammps {
namespace {

using namespace LAMMPS_NS;

// LAMMPS changed how a region is found in 2022. The compiler takes the one of these that exists.
template <class SomeDomain>
auto region_called(SomeDomain* domain, const std::string& id)
    -> decltype(domain->get_region_by_id(id)) {
  return domain->get_region_by_id(id);
}

template <class SomeDomain>
auto region_called(SomeDomain* domain, const std::string& id)
    -> decltype(domain->find_region(id), static_cast<Region*>(nullptr)) {
  const int found = domain->find_region(id);
  return found < 0 ? nullptr : domain->regions[found];
}

double number_at(const Values& values, int atom) {
  const void* value = static_cast<const char*>(values.first) + atom * values.stride;
  if (values.type == SMARTTAP_I32) return *static_cast<const int*>(value);
  if (values.type == SMARTTAP_I64) return static_cast<double>(*static_cast<const int64_t*>(value));
  return *static_cast<const double*>(value);
}

}  // namespace

int Selection::take_setting(LAMMPS* lammps, int count, char** words) {
  if (count < 2) return 0;
  const std::string keyword = words[0];
  const std::string first = words[1];
  if (keyword == "group") {
    group_name_ = first;
  } else if (keyword == "region") {
    region_name_ = first == "none" ? "" : first;
  } else if (keyword != "thresh") {
    return 0;
  } else if (first == "none") {
    thresholds_.clear();
  } else {
    // A dump drops the atoms that meet the opposite of an inequality, and so keeps those with a
    // NaN.
    static const std::map<std::string, Comparison> comparisons = {
        {"<", [](double a, double b) { return !(a >= b); }},
        {"<=", [](double a, double b) { return !(a > b); }},
        {">", [](double a, double b) { return !(a <= b); }},
        {">=", [](double a, double b) { return !(a < b); }},
        {"==", [](double a, double b) { return a == b; }},
        {"!=", [](double a, double b) { return a != b; }},
        {"|^", [](double a, double b) { return (a == 0) != (b == 0); }}};
    if (count < 4 || comparisons.count(words[2]) == 0 || first == "element")
      script_error(lammps, "Illegal thresh; it is: thresh attribute operator number");
    thresholds_.push_back(
        {first, comparisons.at(words[2]), utils::numeric(FLERR, words[3], false, lammps), nullptr});
    return 4;
  }
  return 2;
}

void Selection::init(ColumnContext& context) {
  LAMMPS* lammps = context.lammps;
  if (!group_name_.empty()) context.group = lammps->group->find(group_name_);
  if (context.group < 0) script_error(lammps, "There is no group " + group_name_ + " to tap");
  group_bit_ = lammps->group->bitmask[context.group];
  region_ = region_name_.empty() ? nullptr : region_called(lammps->domain, region_name_);
  if (region_ == nullptr && !region_name_.empty())
    script_error(lammps, "There is no region " + region_name_ + " to tap");
  for (Threshold& threshold : thresholds_) {
    const Found<Reader> found = find_reader(threshold.attribute, context);
    if (!found.read) script_error(lammps, "thresh " + threshold.attribute + ": " + found.absence);
    threshold.read = found.read;
  }
}

const std::vector<int>& Selection::choose(LAMMPS* lammps) {
  const Atom* atom = lammps->atom;
  if (region_ != nullptr) region_->prematch();
  chosen_.clear();
  for (int i = 0; i < atom->nlocal; ++i) {
    const double* x = atom->x[i];
    if ((atom->mask[i] & group_bit_) != 0 &&
        (region_ == nullptr || region_->match(x[0], x[1], x[2]) != 0))
      chosen_.push_back(i);
  }
  for (const Threshold& threshold : thresholds_) {
    const Values values = threshold.read();
    const auto fails = [&](int i) {
      return !threshold.is_met(number_at(values, i), threshold.value);
    };
    chosen_.erase(std::remove_if(chosen_.begin(), chosen_.end(), fails), chosen_.end());
  }
  return chosen_;
}

}  // namespace jitstager::lammps
