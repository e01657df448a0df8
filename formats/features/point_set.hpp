// The sites of a near(): the positions of the records for which its function held.
#pragma once

#include <memory>
#include <vector>

#include "formats/wire/data/json.hpp"

namespace jitstager::features {

/// Every tap gets all sites of the step, which is why they are limited.
constexpr uint64_t max_sites = 1 << 20;

struct Sites {
  uint64_t count = 0;
  std::vector<wire::Vector3> points;  ///< In record order; none if there are too many.

  bool are_too_many() const { return count > max_sites; }
  /// Adds the periodic image of the point that lies in the box. Ignores a point that is not finite.
  void add(wire::Vector3 point, const wire::Box& box);
  void append(const Sites& later);
};

JITSTAGER_DECLARE_JSON(Sites);

/// Sites in a search tree. Thread-safe.
class PointSet {
 public:
  explicit PointSet(std::vector<wire::Vector3> points);
  ~PointSet();

  /// Searches the sites, using the periodic boundaries of one step's box.
  class Search {
   public:
    Search(const PointSet& set, const wire::Box& box);
    /// Whether some site, or a periodic image of one, is at most `radius` away.
    bool finds(const wire::Vector3& point, double radius) const;

   private:
    const PointSet* set_;
    wire::Box box_;
    std::array<wire::Vector3, 3> inverse_;
    std::array<bool, 3> periodic_{};
    wire::Vector3 per_length_{};  ///< The most that each fraction changes over a unit of length.
    wire::Vector3 least_{};       ///< Bounds on the sites' fractions of the cell.
    wire::Vector3 most_{};
  };

 private:
  struct Tree;
  std::unique_ptr<Tree> tree_;
};

}  // namespace jitstager::features
