// Series, profiles and alerts as CSV.
#pragma once

#include <span>

#include "formats/files/stored_profile.hpp"
#include "formats/posix/file.hpp"

namespace jitstager::files {

/// The names of all the steps' series, in order of first appearance.
std::vector<std::string> series_names(std::span<const StepSummary> steps);

void write_series_heading(const std::vector<std::string>& names, const posix::File& output);
/// A step leaves the cells of the series that it lacks empty.
void write_series_rows(const std::vector<std::string>& names, std::span<const StepSummary> steps,
                       const posix::File& output);

/// A row for each time that an alert was raised.
void export_alerts(std::span<const StepSummary> steps, const posix::File& output);

/// With two `axes`, the second one's bin and centre follow the first's.
void write_profile_heading(uint32_t axes, const posix::File& output);
void write_profile_rows(uint32_t axes, const StepSummary& step, const StoredProfile& profile,
                        const posix::File& output);

}  // namespace jitstager::files
