// jitstager-read-bp: reads BP4 and BP5 files for our other programs. It is a process of its own
// because an ADIOS2 brings its own HDF5, libfabric and C++ library, which would clash with ours.
#include <unistd.h>

#include <cmath>

#include "formats/adios2/entries.hpp"
#include "formats/adios2/requests.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "formats/posix/socket.hpp"

namespace jitstager::adios {
namespace {

/// Each function returns the bytes of its reply.
class Reader {
 public:
  std::string answer(const OpenFile& request) {
    open(request.path, adios2::Mode::ReadRandomAccess);
    const auto encoding = io_.InquireAttribute<std::string>("/iterationEncoding");
    // The attributes of a variable-based file differ from step to step, and only streaming shows
    // so.
    is_streamed_ = encoding && encoding.Data().at(0) == "variableBased";
    if (is_streamed_) open(request.path, adios2::Mode::Read);
    return "";
  }

  std::string answer(const NextStep& /*request*/) {
    const bool is_first = !std::exchange(has_begun_, true);
    if (is_streamed_ && !is_first) engine_.EndStep();
    const bool has_step =
        is_streamed_ ? engine_.BeginStep(adios2::StepMode::Read, 0) == adios2::StepStatus::OK
                     : is_first;
    return to_binary(has_step ? Json(entries_of(io_)) : Json());
  }

  std::string answer(const ReadVariable& request) {
    std::string bytes;
    visit_adios_type(
        io_.VariableType(request.name), [&]<class Value>(Value /*zero*/, wire::Type /*ours*/) {
          adios2::Variable<Value> variable = io_.InquireVariable<Value>(request.name);
          variable.SetSelection({adios2::Dims(variable.Shape().size()), variable.Shape()});
          bytes.resize(variable.SelectionSize() * sizeof(Value));
          auto* values = reinterpret_cast<Value*>(bytes.data());
          // No block need hold a cell, as on the finer levels of a refined mesh.
          std::fill_n(values, variable.SelectionSize(), std::numeric_limits<Value>::quiet_NaN());
          engine_.Get(variable, values, adios2::Mode::Sync);
        });
    return bytes;
  }

 private:
  void open(const std::string& path, adios2::Mode mode) {
    if (engine_) engine_.Close();
    engine_ = {};
    adios_.RemoveAllIOs();
    io_ = adios_.DeclareIO("reader");
    engine_ = io_.Open(path, mode);
    has_begun_ = false;
  }

  adios2::ADIOS adios_;
  adios2::IO io_;
  adios2::Engine engine_;
  bool is_streamed_ = false;
  bool has_begun_ = false;
};

int serve() {
  const posix::File socket(STDIN_FILENO, "the program that reads");
  Reader reader;
  while (const auto message = posix::receive_message(socket, SIZE_MAX, HUGE_VAL)) {
    const auto request =
        wire::from_message<std::variant<OpenFile, NextStep, ReadVariable>>(*message);
    std::string reply;
    std::string failure;
    try {
      reply = std::visit([&reader](const auto& own) { return reader.answer(own); }, request);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    posix::send_message(socket, failure);
    if (!failure.empty()) continue;
    if (std::holds_alternative<NextStep>(request)) posix::send_message(socket, reply);
    if (std::holds_alternative<ReadVariable>(request)) posix::send_exactly(socket, reply);
  }
  return 0;
}

}  // namespace
}  // namespace jitstager::adios

int main() { return jitstager::exit_status_of(jitstager::adios::serve); }
