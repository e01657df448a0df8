// jitstager-peer-adios2 ROLE ATOMS NAME [PARAMETERS]: a Peer that uses ADIOS2, with a tenth of the
// atoms in the box. It answers with the steady times at which its turn began and ended, and its
// count of atoms. The roles are bp5, send, filter-and-send, receive and receive-and-filter.
#include <adios2.h>
#include <fmt/format.h>
#include <malloc.h>

#include <iostream>

#include "apps/bench/peers/compiled.hpp"
#include "formats/posix/clock.hpp"

using namespace jitstager;

namespace {

class Adios2Peer {
 public:
  Adios2Peer(const std::string& role, size_t count, const std::string& name,
             const std::string& parameters)
      : filters_(role.find("filter") != std::string::npos),
        reads_(role.starts_with("receive")),
        atoms_(count),
        kept_(room_for(atoms_)),
        io_(adios_.DeclareIO("atoms")) {
    atoms_.place(0.1, false);
    if (filters_) choose_filter();
    io_.SetEngine(role == "bp5" ? "BP5" : "SST");
    io_.SetParameters("StatsLevel=0" + (parameters.empty() ? "" : "," + parameters));
    engine_ = io_.Open(name, reads_ ? adios2::Mode::Read : adios2::Mode::Write);
  }
  ~Adios2Peer() { engine_.Close(); }

  size_t take_turn() {
    engine_.BeginStep();
    size_t count = atoms_.id.size();
    // The filter's output travels as columns, and the whole as the simulation's five arrays.
    const bool is_filtered = reads_ != filters_;
    if (is_filtered) {
      if (filters_) count = filter();
      for (size_t c = 2; c < kept_.schema.size(); ++c)
        move(kept_.schema[c].name, kept_.values<double>(c), count);
      move("type", kept_.values<int32_t>(1), count);
      count = move("id", kept_.values<int64_t>(0), count);
    } else {
      move("id", atoms_.id.data(), count);
      move("type", atoms_.type.data(), count);
      move("x", atoms_.x.data(), 3 * count);
      move("v", atoms_.v.data(), 3 * count);
      move("pe", atoms_.pe.data(), count);
    }
    engine_.EndStep();
    return reads_ && filters_ ? filter() : count;
  }

 private:
  size_t filter() const { return filter_(atoms_.arrays(), 0, 1, apps::columns_of(kept_)); }

  void choose_filter() {
    apps::TimedCases loops;
    add_filters_by_hand(atoms_, kept_, loops);
    const std::vector<double> times = apps::median_times(loops, 3);
    filter_ = apps::filters_by_hand()[std::ranges::min_element(times) - times.begin()];
  }

  template <class Value>
  size_t move(const std::string& name, Value* values, size_t count) {
    adios2::Variable<Value> variable = io_.InquireVariable<Value>(name);
    if (reads_) return engine_.Get(variable, values), variable.Shape()[0];
    if (!variable) variable = io_.DefineVariable<Value>(name, {count}, {0}, {count});
    return engine_.Put(variable, values), count;
  }

  bool filters_;
  bool reads_;
  apps::Atoms atoms_;
  wire::Table kept_;
  BoxFilter* filter_ = nullptr;
  adios2::ADIOS adios_;
  adios2::IO io_;
  adios2::Engine engine_;
};

}  // namespace

int main(int count, char** words) {
  if (count < 4) return 2;
  // ADIOS2 takes its buffers from malloc in each step. These keep their pages, and so keep them
  // warm.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);
  ::mallopt(M_ARENA_MAX, 1);
  Adios2Peer peer(words[1], std::stoul(words[2]), words[3], count > 4 ? words[4] : "");
  for (std::string line; std::getline(std::cin, line);) {
    const double start = posix::steady_time();
    const size_t atoms = peer.take_turn();
    std::cout << fmt::format("{} {} {}", start, posix::steady_time(), atoms) << std::endl;
  }
}
