// The picture of `try --png`.
#include <png.h>

#include "apps/watch/candidate.hpp"
#include "formats/posix/error.hpp"

namespace jitstager::apps {
namespace {

using Colour = std::array<uint8_t, 3>;

constexpr Colour paper_colour{255, 255, 255};
constexpr Colour rejected_colour{200, 204, 212};
constexpr Colour kept_colour{213, 94, 0};
constexpr double longer_side = 900;
/// Both axes have one scale, unless that would make the picture narrower than this.
constexpr double least_side = 200;
constexpr uint32_t picture_margin = 12;

}  // namespace

void write_png(const Path& path, const CandidateResult& result) {
  const auto plane = result.plane();
  if (!plane) throw UsageError("--png needs two coordinates among the tapped columns");
  const std::array axes{plane->first, plane->second};
  std::array<double, 2> lo{};
  std::array<double, 2> length{};
  for (size_t a = 0; a < 2; ++a) {
    const auto [least, greatest] = result.all.range(axes[a]);
    lo[a] = least;
    length[a] = greatest > least ? greatest - least : 1;
  }
  std::array<double, 2> side{};
  for (size_t a = 0; a < 2; ++a)
    side[a] = std::fmax(least_side, longer_side * (length[a] / std::ranges::max(length)));
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<uint32_t>(side[0]) + 2 * picture_margin,
                  .height = static_cast<uint32_t>(side[1]) + 2 * picture_margin,
                  .format = PNG_FORMAT_RGB};
  std::vector<Colour> pixels(size_t{image.width} * image.height, paper_colour);

  const auto draw = [&](const PositionSample& sample, const Colour& colour) {
    const int radius = sample.points().size() > 20000 ? 1 : 2;
    for (const auto& point : sample.points()) {
      const double x = (point[axes[0]] - lo[0]) / length[0];
      const double y = (point[axes[1]] - lo[1]) / length[1];
      if (!std::isfinite(x + y)) continue;
      // A kept record may lie beyond the sample of all.
      const auto column = static_cast<int64_t>(picture_margin + std::clamp(x, 0.0, 1.0) * side[0]);
      const auto row =
          static_cast<int64_t>(picture_margin + (1 - std::clamp(y, 0.0, 1.0)) * side[1]);
      for (int64_t r = row - radius; r <= row + radius; ++r)
        std::fill_n(pixels.begin() + r * image.width + column - radius, 2 * radius + 1, colour);
    }
  };
  draw(result.all, rejected_colour);
  draw(result.kept, kept_colour);
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, nullptr) == 0)
    throw Error("cannot write " + path.string() + ": " + image.message);
}

}  // namespace jitstager::apps
