// jitstager-phased CYCLES OUTPUT_EVERY RECORDS COMPUTE_SECONDS MESSAGE_BYTES
//
// An MPI simulation that computes and then trades a message with its neighbours, and marks both
// phases. It computes by sleeping, so that only the network is contended. Rank 0 prints the seconds
// that all cycles took, and the seconds of those spent communicating.
#include <mpi.h>
#include <smarttap.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int count, char** words) {
  if (count != 6) return 2;
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int cycles = std::atoi(words[1]);
  const std::vector<double> records(std::atoll(words[3]), 1.0);
  const int message_size = std::atoi(words[5]);
  std::vector<char> sent(message_size);
  std::vector<char> received(message_size);
  smarttap* tap = nullptr;
  smarttap_open(&tap, "atoms", rank, ranks);

  constexpr int warming_cycles = 10;
  double start = 0;
  double communicating = 0;
  for (int cycle = -warming_cycles; cycle < cycles; ++cycle) {
    if (cycle == 0) start = MPI_Wtime();
    smarttap_phase(tap, SMARTTAP_COMPUTE);
    ::usleep(static_cast<useconds_t>(1e6 * std::atof(words[4])));
    smarttap_phase(tap, SMARTTAP_COMMUNICATE);
    const double before = MPI_Wtime();
    MPI_Sendrecv(sent.data(), message_size, MPI_BYTE, (rank + 1) % ranks, 0, received.data(),
                 message_size, MPI_BYTE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (cycle < 0) continue;
    communicating += MPI_Wtime() - before;
    if (cycle % std::atoi(words[2]) != 0) continue;
    smarttap_begin(tap, cycle, NAN);
    smarttap_field(tap, "x", SMARTTAP_F64, records.data(), sizeof records[0]);
    smarttap_end(tap, records.size());
  }
  if (rank == 0) std::printf("%f %f\n", MPI_Wtime() - start, communicating);
  const int closed = smarttap_close(tap);
  MPI_Finalize();
  return closed;
}
