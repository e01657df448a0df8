// An ADIOS2 plugin engine that writes to a tap. docs/bindings.md says how to select it.
#include <adios2.h>
#include <adios2/plugin/PluginEngineInterface.h>

#include <smarttap.hpp>

#include "apps/adios2/openpmd_output.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::adios {
namespace {

/// What is known of a stream that is not openPMD, from one engine to the next.
struct PlainStream {
  Settings settings;
  int64_t steps = 0;
};

Settings read_settings(const adios2::Params& parameters) {
  Settings settings;
  for (const auto& [key, value] : parameters) {
    if (key == "Columns") {
      for (const std::string& name : split(value, ',')) settings.columns.insert(name);
    } else if (key == "Order") {
      if (value != "C" && value != "Fortran")
        throw std::invalid_argument("the parameter Order must be C or Fortran");
      settings.order = value == "C" ? SMARTTAP_C_ORDER : SMARTTAP_FORTRAN_ORDER;
    } else if (key.starts_with("Ghosts.")) {
      settings.ghosts[key.substr(key.find('.') + 1)] = std::stoi(value);
    } else if (key == "Timestep") {
      settings.timestep = value;
    } else if (key == "Time") {
      settings.time = value;
    }
  }
  return settings;
}

class Engine : public adios2::plugin::PluginEngineInterface {
 public:
  Engine(adios2::IO io, const std::string& name, adios2::Mode mode)
      : PluginEngineInterface(io, name, mode) {
    if (mode != adios2::Mode::Write && mode != adios2::Mode::Append)
      throw std::invalid_argument("the smarttap engine only writes");
    static auto* const streams = new std::map<std::string, PlainStream>;
    adios2::Params parameters = io.Parameters();
    openpmd_.emplace(io, parameters.contains("Stream") ? parameters["Stream"] + "_" : "");
    takes_whole_tiles_ = parameters["WholeTiles"] == "true";
    may_be_openpmd_ = !parameters.contains("Columns");
    name_ = parameters.try_emplace("Stream", plain_name(io.Name())).first->second;
    plain_ = &streams->try_emplace(name_, PlainStream{read_settings(parameters)}).first->second;
  }

  adios2::StepStatus BeginStep(adios2::StepMode /*mode*/, float /*timeout*/) override {
    return adios2::StepStatus::OK;
  }
  size_t CurrentStep() const override { return steps_; }

  /// After this call the program may change its memory though the step goes on, so copy the blocks.
  void PerformPuts() override {
    if (takes_whole_tiles_ && is_openpmd())
      return openpmd_->give(std::exchange(puts_, {}).variables);
    for (auto& [name, variable] : puts_.variables) {
      for (Block& block : variable.blocks) block.keep_copy();
    }
  }

  void EndStep() override {
    ++steps_;
    if (is_openpmd()) return openpmd_->finish(std::exchange(puts_, {}).variables);
    Stream& stream = Stream::named(name_);
    if (plain_->settings.columns.empty()) choose_columns();
    std::erase_if(puts_.variables,
                  [this](const auto& entry) { return !can_store(entry.first, entry.second); });
    for (auto& [name, attribute] : m_IO.AvailableAttributes()) {
      const std::string& value = attribute["Value"];
      puts_.texts.try_emplace(name,
                              value.starts_with('"') ? value.substr(1, value.size() - 2) : value);
    }
    try {
      std::exchange(puts_, {}).give(stream.tap(), plain_->settings, plain_->steps++);
    } catch (const std::runtime_error& error) {
      warn_once(error.what());
    }
    stream.pass_warning_on();
  }

  void DoClose(int /*transport*/) override {
    // A file-based series closes an engine for each iteration, and must not wait for it to be
    // stored.
    if (is_openpmd()) return EndStep();
    if (!puts_.variables.empty() || !puts_.texts.empty()) EndStep();
    if (steps_ == 0) return;
    smarttap* tap = Stream::named(name_).tap();
    if (smarttap_flush(tap) != SMARTTAP_OK) warn_once(smarttap_error(tap));
  }

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define JITSTAGER_PUTS(T)                                                      \
  void DoPutSync(adios2::Variable<T> variable, const T* values) override {     \
    put(variable, values, true);                                               \
  }                                                                            \
  void DoPutDeferred(adios2::Variable<T> variable, const T* values) override { \
    put(variable, values, false);                                              \
  }
  ADIOS2_FOREACH_STDTYPE_1ARG(JITSTAGER_PUTS)
#define JITSTAGER_SPAN(T)                                                                          \
  void DoPut(adios2::Variable<T> variable, adios2::Variable<T>::Span&, bool, const T&) override {  \
    throw std::invalid_argument("the smarttap engine has no span to give for " + variable.Name()); \
  }
  ADIOS2_FOREACH_PRIMITIVE_STDTYPE_1ARG(JITSTAGER_SPAN)
  // NOLINTEND(bugprone-macro-parentheses)

 private:
  bool is_openpmd() { return may_be_openpmd_ && m_IO.AttributeType("/openPMD") == "string"; }

  template <class Value>
  void put(const adios2::Variable<Value>& given, const Value* values, bool copies) {
    const std::string name = given.Name();
    const adios2::ShapeID kind = given.ShapeID();
    if constexpr (std::is_same_v<Value, std::string>) {
      puts_.texts[name] = *values;
    } else if constexpr (!std::is_arithmetic_v<Value> || sizeof(Value) > 8) {
      if (!is_openpmd()) warn_once("'" + name + "' is left out: its type is " + given.Type());
    } else if (kind == adios2::ShapeID::LocalValue) {
      warn_once("'" + name + "' is left out: it is a local value");
    } else {
      const auto wide = [](const adios2::Dims& dims) {
        return std::vector<int64_t>(dims.begin(), dims.end());
      };
      Variable& variable = puts_.variables[name];
      variable.type = tap_type<Value>();
      if (kind == adios2::ShapeID::GlobalArray) variable.shape = wide(given.Shape());
      Block& block = variable.blocks.emplace_back(
          Block{wide(given.Start()), wide(given.Count()), values, sizeof(Value)});
      const std::map<std::string, int64_t>& ghosts = plain_->settings.ghosts;
      for (const int64_t cells : block.count)
        block.bytes *= cells + (ghosts.contains(name) ? 2 * ghosts.at(name) : 0);
      if (kind == adios2::ShapeID::GlobalValue) puts_.numbers[name] = static_cast<double>(*values);
      if (copies || kind == adios2::ShapeID::GlobalValue) block.keep_copy();
    }
  }

  /// The largest set of one-dimensional variables that have one length. It goes by their
  /// definitions, so that a rank which puts none of them chooses as the others do. Arrays that have
  /// no global shape count as one set.
  void choose_columns() {
    std::map<size_t, std::set<std::string>> by_length;
    for (const auto& [name, unused] : m_IO.AvailableVariables(true)) {
      const adios2::VariableNT variable = m_IO.InquireVariable(name);
      if (variable && variable.Count().size() == 1 &&
          variable.ShapeID() != adios2::ShapeID::LocalValue)
        by_length[variable.ShapeID() == adios2::ShapeID::GlobalArray ? variable.Shape()[0]
                                                                     : SIZE_MAX]
            .insert(name);
    }
    std::set<std::string>& columns = plain_->settings.columns;
    for (const auto& [length, names] : by_length) {
      if (names.size() >= std::max<size_t>(columns.size(), 2)) columns = names;
    }
  }

  bool can_store(const std::string& name, const Variable& variable) {
    const size_t dimensions = variable.blocks[0].count.size();
    const bool is_column = plain_->settings.columns.contains(name);
    if (is_column ? dimensions == 1 : dimensions == variable.shape.size()) return true;
    warn_once("'" + name + "' is left out: " +
              (is_column ? "a column must have one dimension"
                         : "it is no column, and has no global shape"));
    return false;
  }

  void warn_once(const std::string& text) const { Stream::named(name_).warn_once(text); }

  std::string name_;
  PlainStream* plain_;
  std::optional<OpenPmdOutput> openpmd_;
  bool may_be_openpmd_;
  /// The program promises that each PerformPuts has all datasets of its tiles, so they need no
  /// copy.
  bool takes_whole_tiles_;
  StepPuts puts_;
  size_t steps_ = 0;
};

}  // namespace
}  // namespace jitstager::adios

using adios2::plugin::PluginEngineInterface;

extern "C" SMARTTAP_API PluginEngineInterface* EngineCreate(adios2::IO io, const std::string& name,
                                                            adios2::Mode mode) {
  return new jitstager::adios::Engine(io, name, mode);
}

extern "C" SMARTTAP_API void EngineDestroy(PluginEngineInterface* engine) { delete engine; }
