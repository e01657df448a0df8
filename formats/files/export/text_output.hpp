// Buffered text in which every number reads back to the same bits, in any locale.
#pragma once

#include <fmt/compile.h>
#include <fmt/format.h>

#include "formats/posix/file.hpp"
#include "formats/wire/data/table.hpp"

namespace jitstager::files {

class TextOutput {
 public:
  /// `escape` makes a text value safe in the format.
  TextOutput(const posix::File& file, std::string (*escape)(std::string_view))
      : file_(file), escape_(escape) {}

  void put(std::string_view text) { buffer_.append(text); }

  void put_value(const wire::Table& table, size_t column, uint64_t row) {
    visit_type(table.schema[column].type, [&]<class Value>(Value) {
      const auto value = table.at<Value>(column, row);
      if constexpr (std::is_same_v<Value, wire::Text>) {
        put(escape_(value.view()));
      } else {
        // A float is widened, as readers parse doubles and 0.1 is not the float nearest to 0.1.
        using Printed = std::conditional_t<std::is_same_v<Value, float>, double, decltype(+value)>;
        fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("{}"), static_cast<Printed>(value));
      }
    });
  }

  void end_line() {
    buffer_.push_back('\n');
    if (buffer_.size() > 256 * 1024) flush();
  }

  void flush() {
    file_.write({buffer_.data(), buffer_.size()});
    buffer_.clear();
  }

 private:
  const posix::File& file_;
  std::string (*escape_)(std::string_view);
  fmt::memory_buffer buffer_;
};

}  // namespace jitstager::files
