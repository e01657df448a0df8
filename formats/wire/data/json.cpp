#include "formats/wire/data/json.hpp"

#include "formats/posix/error.hpp"

namespace jitstager {

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_binary(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

Json from_binary(std::string_view bytes) { return Json::from_cbor(bytes); }

namespace wire {

void to_json(Json& encoded, const Type& value) { encoded = type_name(value); }

void from_json(const Json& encoded, Type& value) {
  const std::optional<Type> type = parse_type(encoded.get<std::string>());
  if (!type) throw Error("unknown column type " + to_text(encoded));
  value = *type;
}

JITSTAGER_DEFINE_JSON(Column, name, type, openpmd_name, unit_si, dimension, implied)
JITSTAGER_DEFINE_JSON(Access, array, offset, stride, scale)
JITSTAGER_DEFINE_JSON(Layout, columns, access, attributes)
JITSTAGER_DEFINE_JSON(Box, shape, lo, hi, cell, boundary)
JITSTAGER_DEFINE_JSON(Attribute, name, number, text)
JITSTAGER_DEFINE_JSON(StepInfo, timestep, time, units, box, attributes)
JITSTAGER_DEFINE_JSON(Operator, source, file, is_expression, parameters, fields, tags, transforms,
                      selection, arrays, array, region)
JITSTAGER_DEFINE_JSON(RankOperator, first, last, op)
JITSTAGER_DEFINE_JSON(Version, number, first_step, op, ranks, assigned, awaited_timestep)
JITSTAGER_DEFINE_JSON(SimulationRequests, stop, interval)
JITSTAGER_DEFINE_JSON(Faults, count, line, kind)
JITSTAGER_DEFINE_JSON(Variant, strategy, folded, stages)
JITSTAGER_DEFINE_JSON(TestCost, text, seconds, undecided)
JITSTAGER_DEFINE_JSON(KernelCost, kernel_seconds, copy_seconds, stalled, compile_seconds,
                      mixed_tiles, variant, arguments, tests)
JITSTAGER_DEFINE_JSON(Tuning, placement, variant)
JITSTAGER_DEFINE_JSON(TapSettings, transport, placement, when_late, strategy, memory, timeout,
                      kernel_time_limit, spill_directory, same_step, when_full, morphs)

}  // namespace wire
}  // namespace jitstager
