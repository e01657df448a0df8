#include "formats/files/export/topology.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "formats/files/dump/text_rows.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::files {
namespace {

struct Connection {
  std::string_view section;
  std::string_view plural;
  size_t atoms;
};

constexpr std::array<Connection, 4> connections = {{{"Bonds", "bonds", 2},
                                                    {"Angles", "angles", 3},
                                                    {"Dihedrals", "dihedrals", 4},
                                                    {"Impropers", "impropers", 4}}};

/// A line of Atoms is: id [molecule] type [charge] x y z, and perhaps three image flags.
struct AtomStyle {
  bool has_molecule = false;
  bool has_charge = false;
};

class TopologyCutter {
 public:
  TopologyCutter(const std::vector<int64_t>& ids, std::string name)
      : ids_(ids), name_(std::move(name)), atoms_(ids.size()) {}

  void read(std::string_view text) {
    // The first line is a title, whatever it holds.
    for (size_t end = text.find('\n'); end != std::string_view::npos; ++line_) {
      text.remove_prefix(end + 1);
      end = text.find('\n');
      const std::string_view line = text.substr(0, end);
      const size_t comment = std::min(line.find('#'), line.size());
      const Fields words = split_words(line.substr(0, comment));
      if (words.empty()) continue;
      if (std::isalpha(static_cast<unsigned char>(words[0][0])) == 0 || is_labelled_mass(words)) {
        take(words);
        continue;
      }
      section_ = fmt::to_string(fmt::join(words, " "));
      const Fields hint = split_words(line.substr(std::min(comment + 1, line.size())));
      style_hint_ = hint.empty() ? "" : hint[0];
    }
  }

  std::string written() const {
    const auto missing = std::ranges::find(atoms_, "");
    if (missing != atoms_.end()) {
      throw Error(fmt::format("{} has no atom {}, so it is not the data file of this run", name_,
                              ids_[missing - atoms_.begin()]));
    }
    std::string counts = fmt::format("{} atoms\n", atoms_.size());
    std::string sections = masses_.empty() ? "" : "\nMasses\n\n" + masses_;
    sections += fmt::format("\nAtoms # full\n\n{}", fmt::join(atoms_, ""));
    for (size_t c = 0; c < connections.size(); ++c) {
      if (kept_[c].empty()) continue;
      counts += fmt::format("{} {}\n", kept_[c].size(), connections[c].plural);
      sections += fmt::format("\n{}\n\n{}", connections[c].section, fmt::join(kept_[c], ""));
    }
    return "LAMMPS data file of the atoms that JITStager kept\n\n" + counts + header_ + sections;
  }

 private:
  using Fields = decltype(split_words(""));

  [[noreturn]] void fail(const std::string& why) const {
    throw Error(fmt::format("{}, line {}: {}", name_, line_, why));
  }

  bool is_labelled_mass(const Fields& words) const {
    return section_ == "Masses" && words.size() == 2 && to_number<double>(words[1]);
  }

  std::optional<size_t> place_of(std::string_view word) const {
    const auto id = to_number<int64_t>(word);
    if (!id) fail(fmt::format("'{}' is no atom's id", word));
    const auto found = std::ranges::lower_bound(ids_, *id);
    return found != ids_.end() && *found == *id ? std::optional<size_t>(found - ids_.begin())
                                                : std::nullopt;
  }

  void take(const Fields& words) {
    const std::string_view last = words.back();
    const bool is_box =
        last.ends_with("hi") || last == "yz" || last.ends_with("vec") || last == "origin";
    if (section_.empty() && (last == "types" || is_box))
      header_ += fmt::format("{}\n", fmt::join(words, " "));
    if (section_.empty() && last == "bonds") has_bonds_ = words[0] != "0";
    if (section_ == "Masses") masses_ += fmt::format("{}\n", fmt::join(words, " "));
    if (section_ == "Atoms") take_atom(words);
    for (size_t c = 0; c < connections.size(); ++c) {
      if (section_ != connections[c].section) continue;
      if (words.size() != 2 + connections[c].atoms)
        fail("it has the wrong number of atoms for " + section_);
      if (std::all_of(words.begin() + 2, words.end(),
                      [this](auto id) { return place_of(id).has_value(); }))
        kept_[c].push_back(fmt::format("{} {}\n", kept_[c].size() + 1,
                                       fmt::join(words.begin() + 1, words.end(), " ")));
    }
  }

  AtomStyle style_of(size_t words) const {
    static const std::map<std::string, AtomStyle> styles = {
        {"atomic", {false, false}}, {"charge", {false, true}},    {"bond", {true, false}},
        {"angle", {true, false}},   {"molecular", {true, false}}, {"full", {true, true}}};
    const std::string hint = style_hint_.substr(0, style_hint_.find('/'));
    if (styles.contains(hint)) return styles.at(hint);
    const size_t without_images = words > 7 ? words - 3 : words;
    if (hint.empty() && without_images == 5) return styles.at("atomic");
    if (hint.empty() && without_images == 6 && has_bonds_) return styles.at("molecular");
    if (hint.empty() && without_images == 7) return styles.at("full");
    fail(
        "its atom style must be atomic, charge, bond, angle, molecular or full, and named as in "
        "'Atoms # charge' where the columns do not tell");
  }

  void take_atom(const Fields& words) {
    const auto [has_molecule, has_charge] = style_of(words.size());
    const size_t type = has_molecule ? 2 : 1;
    const size_t x = type + (has_charge ? 2 : 1);
    if (words.size() != x + 3 && words.size() != x + 6)
      fail("its columns are not those of its atom style");
    const std::optional<size_t> place = place_of(words[0]);
    if (!place) return;
    atoms_[*place] =
        fmt::format("{} {} {} {} {}\n", words[0], has_molecule ? words[1] : "1", words[type],
                    has_charge ? words[type + 1] : "0",
                    fmt::join(words.begin() + static_cast<ptrdiff_t>(x), words.end(), " "));
  }

  const std::vector<int64_t>& ids_;
  const std::string name_;
  size_t line_ = 2;
  std::string section_;  ///< It is empty in the header.
  std::string style_hint_;
  bool has_bonds_ = false;
  std::string header_;
  std::string masses_;
  std::vector<std::string> atoms_;
  std::array<std::vector<std::string>, connections.size()> kept_;
};

}  // namespace

std::string topology_of(const std::vector<int64_t>& ids, std::string_view text,
                        const std::string& name) {
  TopologyCutter cutter(ids, name);
  cutter.read(text);
  return cutter.written();
}

}  // namespace jitstager::files
