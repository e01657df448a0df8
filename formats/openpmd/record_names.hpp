// Where each column goes in an openPMD species.
#pragma once

#include <string>
#include <vector>

#include "formats/wire/data/schema.hpp"

namespace jitstager::openpmd {

struct RecordName {
  std::string record;
  std::string component;  ///< Empty for a scalar record.

  std::string path() const { return component.empty() ? record : record + "/" + component; }
};

/// `name` with all but letters, digits and '_' replaced, as openPMD demands.
std::string to_record_name(std::string_view name);

/// Distinct, legal names for the columns, in their order.
std::vector<RecordName> name_records(const wire::Schema& schema);

}  // namespace jitstager::openpmd
