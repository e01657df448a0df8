// What the headers of all kinds of dump have in common.
#pragma once

#include <string_view>
#include <vector>

#include "formats/files/step_source.hpp"

namespace jitstager::files {

/// A dump gives a tilted cell as the bounds of the upright box around it. Returns the margins that
/// those bounds add to the cell's lo and hi, for a tilt of xy, xz and yz.
std::pair<wire::Vector3, wire::Vector3> bounding_margins(const wire::Vector3& tilt);

wire::Box box_from_bounds(wire::Vector3 lo, wire::Vector3 hi,
                          const std::optional<wire::Vector3>& tilt, std::string_view boundary);

/// The columns of a frame whose header lists `names`. If it lists none, as in old versions, they
/// are worked out from the count of `values` in a row. Throws Error if that is not possible.
wire::Schema dump_schema(std::vector<std::string> names, size_t values, const ReadOptions& options);

/// Adds a value from a frame's header to the step's attributes, unless one has that name already.
/// It is stored as a number if a double can hold it, and otherwise as text. Throws Error if the
/// step would have too many attributes, or the name or value is too long.
void add_attribute(wire::StepInfo& info, std::string_view name, const std::string& value);

}  // namespace jitstager::files
