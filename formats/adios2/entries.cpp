#include "formats/adios2/entries.hpp"

namespace jitstager::adios {
namespace {

/// The values that AvailableAttributes() lists are rounded, so they are read again by type.
openpmd::Attribute read_attribute(adios2::IO& io, const std::string& name,
                                  const std::string& type) {
  openpmd::Attribute attribute;
  if (type == "string") attribute.texts = io.InquireAttribute<std::string>(name).Data();
  visit_adios_type(type, [&]<class Value>(Value /*zero*/, wire::Type ours) {
    const std::vector<Value> values = io.InquireAttribute<Value>(name).Data();
    attribute.numbers.assign(values.begin(), values.end());
    if (values.empty()) return;
    attribute.type = ours;
    attribute.first.assign(reinterpret_cast<const char*>(values.data()), sizeof(Value));
  });
  return attribute;
}

}  // namespace

openpmd::Entry entries_of(adios2::IO& io,
                          const std::function<bool(const std::string&)>& is_wanted) {
  openpmd::Entry root;
  for (const auto& [name, described] : io.AvailableAttributes()) {
    const size_t last = name.rfind('/') + 1;
    if (!is_wanted(name)) continue;
    root.descend(name.substr(0, last)).attributes[name.substr(last)] =
        read_attribute(io, name, described.at("Type"));
  }
  for (const auto& [listed, unused] : io.AvailableVariables(true)) {
    const std::string& name = listed;
    if (!is_wanted(name)) continue;
    openpmd::Entry& dataset = root.descend(name);
    dataset.name = name;
    dataset.is_dataset = true;
    const adios2::Dims shape = io.InquireVariable(name).Shape();
    dataset.shape.assign(shape.begin(), shape.end());
    visit_adios_type(io.VariableType(name),
                     [&](auto /*zero*/, wire::Type ours) { dataset.type = ours; });
  }
  return root;
}

}  // namespace jitstager::adios
