// jitstager-matrix STEPS PATTERN [ROWS]
//
// A matrix of integers with 65,536 columns, and 512 rows for each rank unless given. It prints how
// long each step took until it was stored. The patterns are:
//   rows       each rank writes its rows, one at a time
//   strided    each rank writes strips of 64 columns, in turn with the other ranks
//   rewritten  as rows, three times over, as a solver that writes each iteration would
//   reread     as rows; then each rank reads a sixteenth of the next one's, and that is what is
//   timed
#include <numeric>
#include <string_view>

#include "apps/workloads/workload.hpp"

using namespace workload;

namespace {

constexpr int64_t columns = 65536;

class Matrix {
 public:
  Matrix(const Job& job, int64_t rows)
      : job_(job), rows_(rows), tap_(job.open("matrix")), values_(rows * columns) {
    std::iota(values_.begin(), values_.end(), job.rank * rows * columns);
  }
  ~Matrix() { Job::check(smarttap_close(tap_)); }

  double run_step(int step, std::string_view pattern) {
    const double start = MPI_Wtime();
    Job::check(smarttap_begin(tap_, step, NAN));
    declare(tap_, "matrix", SMARTTAP_I32, {rows_ * job_.ranks, columns});
    for (int pass = 0; pass < (pattern == "rewritten" ? 3 : 1); ++pass) {
      if (pattern == "strided") {
        write_strips();
      } else {
        write_rows();
      }
    }
    Job::check(smarttap_end(tap_, 0));
    const double read = pattern == "reread" ? reread() : 0;
    Job::check(smarttap_flush(tap_));
    return pattern == "reread" ? read : MPI_Wtime() - start;
  }

 private:
  void write(const Indices& offset, const Indices& count, const int32_t* values) const {
    const smarttap_slab slab = slab_of(offset, count);
    Job::check(smarttap_write(tap_, "matrix", &slab, values));
  }

  void write_rows() const {
    for (int64_t row = 0; row < rows_; ++row)
      write({job_.rank * rows_ + row, 0}, {1, columns}, &values_[row * columns]);
  }

  void write_strips() const {
    constexpr int64_t strip = 64;
    const int64_t height = rows_ * job_.ranks;
    for (int64_t own = 0; own < columns / strip / job_.ranks; ++own)
      write({0, (own * job_.ranks + job_.rank) * strip}, {height, strip},
            &values_[own * height * strip]);
  }

  double reread() {
    const Indices offset{(job_.rank + 1) % job_.ranks * rows_, 0};
    const Indices count{(rows_ + 15) / 16, columns};
    const smarttap_slab slab = slab_of(offset, count);
    theirs_.resize(count[0] * columns);
    const double start = MPI_Wtime();
    Job::check(smarttap_read(tap_, -1, "matrix", SMARTTAP_I32, &slab, theirs_.data()));
    if (theirs_.back() != (offset[0] + count[0]) * columns - 1) MPI_Abort(MPI_COMM_WORLD, 1);
    return MPI_Wtime() - start;
  }

  const Job& job_;
  int64_t rows_;
  smarttap* tap_;
  std::vector<int32_t> values_;
  std::vector<int32_t> theirs_;
};

}  // namespace

int main(int count, char** words) {
  if (count < 3 || count > 4) return 2;
  const std::string_view pattern = words[2];
  if (pattern != "rows" && pattern != "strided" && pattern != "rewritten" && pattern != "reread")
    return 2;
  const Job job;
  Matrix matrix(job, count == 4 ? std::atoll(words[3]) : 512);
  std::vector<double> seconds(std::atoi(words[1]));
  for (int step = 0; step < std::ssize(seconds); ++step)
    seconds[step] = matrix.run_step(step, pattern);
  job.report(seconds);
}
