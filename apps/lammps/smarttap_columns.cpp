#include "smarttap_columns.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "atom.h"
#include "comm.h"
#include "compute.h"
#include "domain.h"
#include "fix.h"
#include "input.h"
#include "modify.h"
#include "update.h"
#include "variable.h"

namespace jitstager::lammps {
namespace {

using namespace LAMMPS_NS;

template <class Value>
constexpr smarttap_type type_of = std::is_same_v<Value, double>    ? SMARTTAP_F64
                                  : std::is_same_v<Value, int>     ? SMARTTAP_I32
                                  : std::is_same_v<Value, int64_t> ? SMARTTAP_I64
                                                                   : SMARTTAP_TEXT;

template <class Value>
Values vector_values(const Value* vector) {
  return {type_of<Value>, vector, sizeof(Value)};
}

/// LAMMPS keeps a per-atom array's rows in one piece. A rank without atoms may have no array.
template <class Value>
Values array_values(Value* const* array, int column, int columns, int atoms) {
  return {type_of<Value>, atoms > 0 ? array[0] + column : nullptr,
          static_cast<ptrdiff_t>(columns * sizeof(Value))};
}

/// A name such as c_stress[2], taken apart. The kind is empty for a name without a prefix.
struct Reference {
  explicit Reference(const std::string& name) {
    const size_t underscore = name.find('_');
    if (underscore == std::string::npos) return;
    kind = name.substr(0, underscore);
    size_t bracket = name.find('[');
    id = name.substr(underscore + 1, bracket - underscore - 1);
    for (; bracket != std::string::npos; bracket = name.find('[', bracket + 1))
      indices.push_back(std::atoi(&name[bracket + 1]));
  }

  std::string kind;
  std::string id;
  std::vector<int> indices;
};

template <class Style>
Style* with_id(Style* const* all, int count, const std::string& id) {
  for (int s = 0; s < count; ++s) {
    if (id == all[s]->id) return all[s];
  }
  return nullptr;
}

/// For a compute or a fix, which have the same members for global data.
template <class Source>
bool has_global(const Source& source, const std::vector<int>& indices) {
  const auto is_within = [](int index, int size) { return index >= 1 && index <= size; };
  if (indices.empty()) return source.scalar_flag != 0;
  if (indices.size() == 1)
    return source.vector_flag != 0 && is_within(indices[0], source.size_vector);
  return source.array_flag != 0 && is_within(indices[0], source.size_array_rows) &&
         is_within(indices[1], source.size_array_cols);
}

class ReaderFinder {
 public:
  ReaderFinder(std::string name, const ColumnContext& context)
      : name_(std::move(name)),
        context_(context),
        atom_(context.lammps->atom),
        domain_(context.lammps->domain) {}

  Found<Reader> find() {
    Reader reader = any_reader();
    return {std::move(reader), absence_};
  }

 private:
  Reader any_reader() {
    const Reference reference(name_);
    id_ = reference.id;
    if (!reference.indices.empty()) index_ = reference.indices[0];
    if (reference.kind == "c") return compute();
    if (reference.kind == "f") return fix();
    if (reference.kind == "v") return variable();
    for (const char* kind : {"i", "d", "i2", "d2"}) {
      if (reference.kind == kind) return custom_property();
    }
    for (int axis = 0; axis < 3; ++axis) {
      if (Reader reader = along_axis(axis); reader || !absence_.empty()) return reader;
    }
    return scalar();
  }
  [[noreturn]] void fail(const std::string& why) const {
    script_error(context_.lammps, "fix smarttap cannot give " + name_ + ": " + why);
  }
  Reader absent(std::string why) {
    absence_ = std::move(why);
    return nullptr;
  }
  Reader if_stored(int flag, Reader reader) {
    return flag != 0 ? std::move(reader) : absent("this atom style does not have it");
  }

  /// A column that is worked out for each atom.
  template <class Function>
  Reader derived(Function of_atom) const {
    return [atom = atom_, of_atom, values = std::vector<decltype(of_atom(0))>()]() mutable {
      values.resize(atom->nlocal);
      for (int i = 0; i < atom->nlocal; ++i) values[i] = of_atom(i);
      return vector_values(values.data());
    };
  }
  template <class Value>
  Reader in_place(Value* Atom::* vector) const {
    return [atom = atom_, vector] { return vector_values(atom->*vector); };
  }
  Reader in_place(double** Atom::* array, int column, int columns = 3) const {
    return [atom = atom_, array, column, columns] {
      return array_values(atom->*array, column, columns, atom->nlocal);
    };
  }

  Reader scalar() {
    const Atom* atom = atom_;
    // Ids are 64-bit whatever LAMMPS was built with, as they are when a dump is replayed.
    if (name_ == "id") return derived([atom](int i) -> int64_t { return atom->tag[i]; });
    if (name_ == "type") return in_place(&Atom::type);
    if (name_ == "proc" || name_ == "procp1") {
      return [rank = context_.lammps->comm->me + (name_ == "proc" ? 0 : 1)] {
        return Values{SMARTTAP_I32, &rank, 0};
      };
    }
    if (name_ == "mass") {
      return atom->rmass_flag != 0 ? in_place(&Atom::rmass)
                                   : derived([atom](int i) { return atom->mass[atom->type[i]]; });
    }
    if (name_ == "element") return element();
    if (name_ == "typelabel") return absent("type labels are not tapped; `type` has their numbers");
    if (name_ == "mol")
      return if_stored(atom->molecule_flag,
                       derived([atom](int i) -> int64_t { return atom->molecule[i]; }));
    if (name_ == "q") return if_stored(atom->q_flag, in_place(&Atom::q));
    if (name_ == "mu") return if_stored(atom->mu_flag, in_place(&Atom::mu, 3, 4));
    if (name_ == "radius") return if_stored(atom->radius_flag, in_place(&Atom::radius));
    if (name_ == "diameter")
      return if_stored(atom->radius_flag, derived([atom](int i) { return 2.0 * atom->radius[i]; }));
    fail("it is no attribute of dump custom");
  }

  Reader element() const {
    return derived([atom = atom_, elements = context_.elements](int i) {
      std::array<char, SMARTTAP_TEXT_SIZE> text{'C'};  // The dump's default too.
      const size_t type = atom->type[i] - 1;
      if (type < elements->size()) (*elements)[type].copy(text.data(), text.size());
      return text;
    });
  }

  Reader along_axis(int axis) {
    const std::string x(1, "xyz"[axis]);
    if (name_ == x) return in_place(&Atom::x, axis);
    if (name_ == "v" + x) return in_place(&Atom::v, axis);
    if (name_ == "f" + x) return in_place(&Atom::f, axis);
    if (name_ == "mu" + x) return if_stored(atom_->mu_flag, in_place(&Atom::mu, axis, 4));
    if (name_ == "omega" + x) return if_stored(atom_->omega_flag, in_place(&Atom::omega, axis));
    if (name_ == "angmom" + x) return if_stored(atom_->angmom_flag, in_place(&Atom::angmom, axis));
    if (name_ == "tq" + x) return if_stored(atom_->torque_flag, in_place(&Atom::torque, axis));

    const Atom* atom = atom_;
    const Domain* domain = domain_;
    // Where the element in row `axis` and column `to` of the cell's matrix is, in Voigt order.
    const auto voigt = [axis](int to) { return to == axis ? axis : 6 - axis - to; };
    const auto image_bits = [atom](int i, int along) -> int {
      return along == 2 ? atom->image[i] >> IMG2BITS
                        : atom->image[i] >> (along * IMGBITS) & IMGMASK;
    };
    const auto scaled = [=](int i) {
      const double* position = atom->x[i];
      if (domain->triclinic == 0)
        return (position[axis] - domain->boxlo[axis]) * (1.0 / domain->prd[axis]);
      double sum = domain->h_inv[axis] * (position[axis] - domain->boxlo[axis]);
      for (int to = axis + 1; to < 3; ++to)
        sum += domain->h_inv[voigt(to)] * (position[to] - domain->boxlo[to]);
      return sum;
    };
    if (name_ == "i" + x)
      return derived([=](int i) -> int { return image_bits(i, axis) - IMGMAX; });
    if (name_ == x + "s") return derived(scaled);
    if (name_ == x + "su")
      return derived([=](int i) { return scaled(i) + image_bits(i, axis) - IMGMAX; });
    if (name_ != x + "u") return nullptr;
    return derived([=](int i) {
      double sum = atom->x[i][axis];
      for (int to = axis; to < (domain->triclinic != 0 ? 3 : axis + 1); ++to) {
        sum += domain->h[voigt(to)] * (image_bits(i, to) - IMGMAX);
      }
      return sum;
    });
  }

  /// For a compute or a fix, which have the same members for per-atom data.
  template <class Source>
  Reader per_atom(const Source* source) {
    if (source->peratom_flag == 0) return absent("it has no per-atom values");
    const int columns = source->size_peratom_cols;
    if (index_ ? *index_ < 1 || *index_ > columns : columns != 0) {
      return absent(columns == 0 ? "it is a vector, and takes no index"
                                 : "it needs an index from 1 to " + std::to_string(columns));
    }
    return [source, atom = atom_, index = index_, columns] {
      return index ? array_values(source->array_atom, *index - 1, columns, atom->nlocal)
                   : vector_values(source->vector_atom);
    };
  }

  Reader compute() {
    Compute* source = find_compute(context_.lammps, id_);
    if (source == nullptr) return absent("there is no compute " + id_);
    const Reader read = per_atom(source);
    if (!read) return nullptr;
    return [source, read] {
      if ((source->invoked_flag & Compute::INVOKED_PERATOM) == 0) source->compute_peratom();
      source->invoked_flag |= Compute::INVOKED_PERATOM;
      return read();
    };
  }

  Reader fix() {
    const Fix* source = find_fix(context_.lammps, id_);
    if (source == nullptr) return absent("there is no fix " + id_);
    if (source->peratom_flag != 0 && context_.every % source->peratom_freq != 0)
      return absent("it is not computed on every tapped timestep");
    return per_atom(source);
  }

  Reader variable() {
    Variable* variables = context_.lammps->input->variable;
    const int found = variables->find(id_.c_str());
    if (found < 0 || variables->atomstyle(found) == 0 || index_)
      return absent("there is no atom-style variable " + id_);
    return [variables, found, atom = atom_, group = context_.group,
            values = std::vector<double>()]() mutable {
      values.resize(atom->nlocal + 1);
      variables->compute_atom(found, group, values.data(), 1, 0);
      return vector_values(values.data());
    };
  }

  Reader custom_property() {
    int is_double = 0;
    int columns = 0;
    const int found = atom_->find_custom(id_.c_str(), is_double, columns);
    if (found < 0 || (is_double != 0) != (name_[0] == 'd') || (columns > 0) != (name_[1] == '2') ||
        (columns > 0 ? index_ < 1 || index_ > columns : index_.has_value())) {
      return absent("fix property/atom defines no such property");
    }
    return [atom = atom_, found, is_double, columns, column = index_.value_or(1) - 1] {
      if (columns == 0)
        return is_double != 0 ? vector_values(atom->dvector[found])
                              : vector_values(atom->ivector[found]);
      return is_double != 0 ? array_values(atom->darray[found], column, columns, atom->nlocal)
                            : array_values(atom->iarray[found], column, columns, atom->nlocal);
    };
  }

  std::string name_;
  ColumnContext context_;
  Atom* atom_;
  Domain* domain_;
  std::string id_;
  std::optional<int> index_;
  std::string absence_;
};

}  // namespace

Compute* find_compute(LAMMPS* lammps, const std::string& id) {
  return with_id(lammps->modify->compute, lammps->modify->ncompute, id);
}

Fix* find_fix(LAMMPS* lammps, const std::string& id) {
  return with_id(lammps->modify->fix, lammps->modify->nfix, id);
}

Found<Reader> find_reader(const std::string& name, const ColumnContext& context) {
  return ReaderFinder(name, context).find();
}

Found<GlobalReader> find_global_reader(const std::string& name, const ColumnContext& context) {
  const Reference reference(name);
  Variable* variables = context.lammps->input->variable;
  int period = 1;
  if (reference.kind == "c") {
    const Compute* compute = find_compute(context.lammps, reference.id);
    if (compute == nullptr || !has_global(*compute, reference.indices))
      return {nullptr, "no compute has that global value"};
  } else if (reference.kind == "f") {
    const Fix* fix = find_fix(context.lammps, reference.id);
    if (fix == nullptr || !has_global(*fix, reference.indices))
      return {nullptr, "no fix has that global value"};
    period = fix->global_freq;
  } else if (const int found = variables->find(reference.id.c_str());
             found < 0 || variables->equalstyle(found) == 0) {
    return {nullptr, "there is no equal-style variable " + reference.id};
  }
  // LAMMPS would stop at a fix's value between the timesteps on which it is ready.
  return {[variables, name, period, update = context.lammps->update] {
            return update->ntimestep % period == 0 ? variables->compute_equal(name) : NAN;
          },
          ""};
}

}  // namespace jitstager::lammps
