#include "apps/feeder/tap_calls.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace jitstager::apps {

void check_call(smarttap* tap, int code) {
  if (code != SMARTTAP_OK) throw Error(smarttap_error(tap));
}

void begin_step(smarttap* tap, const wire::StepInfo& info) {
  check_call(tap, smarttap_begin(tap, info.timestep, info.time.value_or(NAN)));
  if (!info.units.empty()) check_call(tap, smarttap_units(tap, info.units.c_str()));
  const wire::Box& box = info.box;
  const wire::Vector3 tilt{box.cell[1][0], box.cell[2][0], box.cell[2][1]};
  if (box.shape == wire::Box::Shape::general) {
    check_call(tap, smarttap_cell(tap, box.lo.data(), box.cell[0].data(), box.boundary.c_str()));
  } else if (box.shape != wire::Box::Shape::none) {
    check_call(tap, smarttap_box(tap, box.lo.data(), box.hi.data(),
                                 box.shape == wire::Box::Shape::triclinic ? tilt.data() : nullptr,
                                 box.boundary.c_str()));
  }
  for (const wire::Attribute& attribute : info.attributes) {
    check_call(tap,
               attribute.text
                   ? smarttap_text_attribute(tap, attribute.name.c_str(), attribute.text->c_str())
                   : smarttap_attribute(tap, attribute.name.c_str(), attribute.number));
  }
}

void describe_column(smarttap* tap, const wire::Column& column) {
  const char* name = column.name.c_str();
  if (column.unit_si != 0)
    check_call(tap, smarttap_unit(tap, name, column.unit_si, column.dimension.data()));
  if (!column.openpmd_name.empty())
    check_call(tap, smarttap_openpmd_name(tap, name, column.openpmd_name.c_str()));
}

void declare_array(smarttap* tap, const grid::Array& array) {
  const char* name = array.name.c_str();
  check_call(tap, smarttap_array(tap, name, static_cast<smarttap_type>(array.type),
                                 static_cast<int>(array.shape.size()), array.shape.data()));
  check_call(tap, smarttap_fill(tap, name, &array.fill));
  if (!array.spacing.empty())
    check_call(tap, smarttap_grid(tap, name, array.origin.data(), array.spacing.data()));
  const grid::Mesh& mesh = array.mesh;
  const std::string labels = fmt::to_string(fmt::join(mesh.axis_labels, ","));
  const smarttap_mesh described{mesh.record.c_str(),
                                mesh.geometry.c_str(),
                                mesh.geometry_parameters.c_str(),
                                labels.empty() ? nullptr : labels.c_str(),
                                mesh.position.empty() ? nullptr : mesh.position.data(),
                                mesh.unit_si,
                                mesh.dimension.data(),
                                mesh.time_offset};
  check_call(tap, smarttap_describe_mesh(tap, name, &described));
}

void write_cells(smarttap* tap, const std::string& array, const grid::Cells& cells,
                 const grid::Slab& share) {
  if (volume(cells.slab) == 0 || volume(share) == 0) return;
  const std::optional<grid::Slab> part = intersect(cells.slab, share);
  if (!part) return;
  grid::Index offset{};
  grid::Index count{};
  grid::Index memory_shape{};
  grid::Index memory_offset{};
  for (size_t d = 0; d < part->size(); ++d) {
    offset[d] = (*part)[d].offset;
    count[d] = (*part)[d].count;
    memory_shape[d] = cells.slab[d].count;
    memory_offset[d] = offset[d] - cells.slab[d].offset;
  }
  const smarttap_slab slab{static_cast<int>(part->size()),
                           offset.data(),
                           count.data(),
                           nullptr,
                           SMARTTAP_C_ORDER,
                           memory_shape.data(),
                           memory_offset.data()};
  check_call(tap, smarttap_write(tap, array.c_str(), &slab, cells.first));
}

}  // namespace jitstager::apps
