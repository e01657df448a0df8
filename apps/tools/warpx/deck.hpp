// What a WarpX deck says, as far as tapping it needs. WarpX itself reads the unchanged files.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace jitstager::apps {

class Deck {
 public:
  /// Takes WarpX's own arguments: the deck's file, and then any KEY=VALUE. Throws UsageError.
  explicit Deck(const std::vector<std::string>& arguments);

  bool has(const std::string& key) const { return values_.contains(key); }
  bool has_key_starting(const std::string& prefix) const;
  /// The key's last value, without quotes.
  std::string text(const std::string& key, const std::string& otherwise = "") const;
  std::vector<std::string> words(const std::string& key) const;
  bool is_on(const std::string& key, bool otherwise) const;

 private:
  void read_file(const std::string& path, int depth);
  void read_text(const std::string& text, int depth);

  std::map<std::string, std::string> values_;
};

}  // namespace jitstager::apps
