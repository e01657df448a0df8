#include <mpi.h>

#include <cstdlib>
#include <list>
#include <numeric>
#include <utility>

#include "stager/service/cohort.hpp"

namespace jitstager::stager {
namespace {

class MpiCohort : public Cohort {
 public:
  MpiCohort() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  ~MpiCohort() override {
    // Letters that nobody is waiting for any more must still be taken, or their sends may not end.
    while (!sending_.empty()) collect();
    MPI_Request all_sent = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &all_sent);
    while (!is_done(all_sent)) collect();
    MPI_Finalize();
  }

  uint32_t rank() const override { return rank_; }
  uint32_t size() const override { return size_; }

  std::vector<std::string> all_gather(const std::string& ours) override {
    const int size = static_cast<int>(ours.size());
    std::vector<int> sizes(size_);
    MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(size_);
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::string joined(starts.back() + sizes.back(), '\0');
    MPI_Allgatherv(ours.data(), size, MPI_BYTE, joined.data(), sizes.data(), starts.data(),
                   MPI_BYTE, MPI_COMM_WORLD);
    std::vector<std::string> all(size_);
    for (int r = 0; r < size_; ++r) all[r] = joined.substr(starts[r], sizes[r]);
    return all;
  }

  void send(Kind kind, uint32_t to, std::string bytes) override {
    Sending& letter = sending_.emplace_back(Sending{std::move(bytes)});
    MPI_Isend(letter.bytes.data(), static_cast<int>(letter.bytes.size()), MPI_BYTE,
              static_cast<int>(to), static_cast<int>(kind), MPI_COMM_WORLD, &letter.request);
  }

  bool is_sending() const override { return !sending_.empty(); }

  std::vector<Letter> poll() override { return collect(); }

  void abort(int status) override {
    if (size_ > 1) MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

 private:
  struct Sending {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static bool is_done(MPI_Request& request) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  std::vector<Letter> collect() {
    std::vector<Letter> letters;
    // Open MPI's probe looks first and makes progress afterwards, so one miss proves nothing.
    for (int misses = 0; misses < 2;) {
      int found = 0;
      MPI_Status status;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
      misses = found != 0 ? 0 : misses + 1;
      if (found == 0) continue;
      int size = 0;
      MPI_Get_count(&status, MPI_BYTE, &size);
      letters.push_back({static_cast<Kind>(status.MPI_TAG),
                         static_cast<uint32_t>(status.MPI_SOURCE), std::string(size, '\0')});
      MPI_Recv(letters.back().bytes.data(), size, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    while (!sending_.empty() && is_done(sending_.front().request)) sending_.pop_front();
    return letters;
  }

  int rank_ = 0;
  int size_ = 1;
  std::list<Sending> sending_;
};

}  // namespace

std::unique_ptr<Cohort> make_mpi_cohort() { return std::make_unique<MpiCohort>(); }

}  // namespace jitstager::stager
