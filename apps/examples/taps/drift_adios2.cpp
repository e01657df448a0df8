// A program that knows nothing of taps: drift_adios2 XML [RANK RANKS]. With adios2.xml it uses one.
#include <adios2.h>

int main(int count, char** words) {
  const size_t rank = count > 3 ? std::stoul(words[2]) : 0;
  const size_t own = 100 / (count > 3 ? std::stoul(words[3]) : 1);
  adios2::ADIOS adios(words[1]);
  adios2::IO io = adios.DeclareIO("atoms");
  io.DefineAttribute<std::string>("code", "drift");
  const auto id = io.DefineVariable<int64_t>("id", {100}, {rank * own}, {own});
  const auto x = io.DefineVariable<double>("x", {100}, {rank * own}, {own});
  const auto y = io.DefineVariable<double>("y", {100}, {rank * own}, {own});
  const auto density = io.DefineVariable<double>("density", {2, 3}, {0, 0}, {2, 3});
  const auto bins = io.DefineVariable<int32_t>("bins", {3}, {0}, {3});
  const auto timestep = io.DefineVariable<int32_t>("timestep");
  const auto time = io.DefineVariable<double>("time");

  const std::vector<double> cells = {11, 12, 13, 21, 22, 23};
  const std::vector<int32_t> counts = {7, 8, 9};
  std::vector<int64_t> ids(own);
  std::vector<double> scratch(own);
  adios2::Engine engine = io.Open("drift.bp", adios2::Mode::Write);
  for (int32_t now = 0; now < 30; now += 10) {
    engine.BeginStep();
    engine.Put(timestep, now);
    engine.Put(time, 0.5 * now);
    for (size_t i = 0; i < own; ++i) ids[i] = static_cast<int64_t>(rank * own + i + 1);
    engine.Put(id, ids.data());
    for (size_t i = 0; i < own; ++i) scratch[i] = static_cast<double>(ids[i] - 1 + now);
    engine.Put(x, scratch.data(), adios2::Mode::Sync);
    for (size_t i = 0; i < own; ++i) scratch[i] = static_cast<double>((ids[i] - 1) % 10);
    engine.Put(y, scratch.data());
    if (rank == 0) engine.Put(density, cells.data()), engine.Put(bins, counts.data());
    engine.EndStep();
  }
  engine.Close();
}
