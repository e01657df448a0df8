// jitstager-flash STEPS [BLOCKS]
//
// Output like that of the astrophysics code FLASH. Each rank has 80 blocks, or as many as given, of
// 16 x 16 x 16 cells within four layers of guard cells. A checkpoint has 24 variables as doubles,
// and a plot file four as floats. It prints how long each step took until both were stored.
#include <numeric>
#include <string>

#include "apps/workloads/workload.hpp"

using namespace workload;

namespace {

constexpr int64_t cells = 16;
constexpr int64_t guards = 4;
constexpr int64_t side = cells + 2 * guards;

/// One write for each block of each variable.
template <class Value>
class Output {
 public:
  Output(const Job& job, const char* stream, int64_t variables, int64_t blocks)
      : job_(job),
        tap_(job.open(stream)),
        variables_(variables),
        blocks_(blocks),
        values_(variables * blocks * side * side * side) {
    std::iota(values_.begin(), values_.end(), 0);
  }
  ~Output() { Job::check(smarttap_close(tap_)); }

  void write(int step) const {
    const Indices count{1, cells, cells, cells};
    const Indices memory_shape{1, side, side, side};
    const Indices memory_offset{0, guards, guards, guards};
    const Value* block = values_.data();
    Job::check(smarttap_begin(tap_, step, NAN));
    for (int64_t variable = 0; variable < variables_; ++variable) {
      const std::string name = "variable_" + std::to_string(variable);
      declare(tap_, name.c_str(), sizeof(Value) == 8 ? SMARTTAP_F64 : SMARTTAP_F32,
              {blocks_ * job_.ranks, cells, cells, cells});
      for (Indices offset{blocks_ * job_.rank, 0, 0, 0}; offset[0] < blocks_ * (job_.rank + 1);
           ++offset[0]) {
        smarttap_slab slab = slab_of(offset, count);
        slab.memory_shape = memory_shape.data();
        slab.memory_offset = memory_offset.data();
        Job::check(smarttap_write(tap_, name.c_str(), &slab, block));
        block += side * side * side;
      }
    }
    Job::check(smarttap_end(tap_, 0));
  }
  void flush() const { Job::check(smarttap_flush(tap_)); }

 private:
  const Job& job_;
  smarttap* tap_;
  int64_t variables_;
  int64_t blocks_;
  std::vector<Value> values_;
};

}  // namespace

int main(int count, char** words) {
  if (count < 2 || count > 3) return 2;
  const Job job;
  const int64_t blocks = count == 3 ? std::atoll(words[2]) : 80;
  const Output<double> checkpoint(job, "checkpoint", 24, blocks);
  const Output<float> plot(job, "plot", 4, blocks);
  std::vector<double> seconds(std::atoi(words[1]));
  for (int step = 0; step < std::ssize(seconds); ++step) {
    const double start = MPI_Wtime();
    checkpoint.write(step);
    plot.write(step);
    checkpoint.flush();
    plot.flush();
    seconds[step] = MPI_Wtime() - start;
  }
  job.report(seconds);
}
