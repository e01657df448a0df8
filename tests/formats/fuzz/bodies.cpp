#include "tests/formats/fuzz/bodies.hpp"

#include <stdexcept>

#include "formats/files/checksum.hpp"
#include "formats/files/dump/dump_reader.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/messages/block.hpp"

namespace jitstager::tests {
namespace {

void touch_every_value(const wire::Table& table) {
  for (size_t c = 0; c < table.schema.size(); ++c) files::Checksum::of(table, c);
}

template <class Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool try_dump(std::string_view bytes) {
  return accepts([bytes] {
    const auto source =
        files::open_dump(std::make_unique<files::ByteStream>(bytes, files::ReadOptions{}));
    while (const auto step = source->next()) {
      if (const auto data = step->load()) touch_every_value(data->records());
    }
  });
}

bool try_frame(std::string_view bytes) {
  const auto round_trip = [](std::string_view encoded) {
    const std::string again = encode(wire::decode_message(encoded));
    if (encode(wire::decode_message(again)) != again) throw std::logic_error("a message changed");
  };
  // A spill file's checksum keeps mutations away from the frame behind it, so that is tried too.
  constexpr size_t preamble = 24;
  const bool as_spill = accepts([bytes] {
    for (const wire::Table& table : wire::decode_spill(bytes, nullptr).tables)
      touch_every_value(table);
  });
  const bool as_frame =
      accepts([&] { round_trip(bytes.substr(std::min(preamble, bytes.size()))); });
  const bool as_message = accepts([&] { round_trip(bytes); });
  const bool as_contact = accepts([bytes] { wire::decode_contact(bytes); });
  return as_spill || as_frame || as_message || as_contact;
}

}  // namespace jitstager::tests
