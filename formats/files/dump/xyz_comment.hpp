// The second line of an XYZ frame, in which extended XYZ has pairs of the form key=value.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace jitstager::files {

/// The pairs, with quotes and brackets taken off their values. Plain XYZ has free text on this
/// line, so words that belong to no pair are passed over. Of a repeated key, the last counts.
std::map<std::string, std::string> parse_xyz_comment(std::string_view line);

}  // namespace jitstager::files
