#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace frit::llm {

/// Finds the keys that a text starts with.
class Trie {
 public:
  /// `value` is not negative, and replaces any that the key had.
  void insert(std::string_view key, int32_t value) {
    uint32_t node = 0;
    for (const char byte : key) {
      node = edges_.try_emplace(edge(node, byte), values_.size()).first->second;
      if (node == values_.size()) values_.push_back(kNoValue);
    }
    values_[node] = value;
  }

  /// Calls `visit(length, value)` for each such key that is not empty, from the shortest on.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    uint32_t node = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      const auto next = edges_.find(edge(node, text[at]));
      if (next == edges_.end()) return;
      node = next->second;
      if (values_[node] != kNoValue) visit(at + 1, values_[node]);
    }
  }

 private:
  static constexpr int32_t kNoValue = -1;

  static uint64_t edge(uint32_t node, char byte) { return uint64_t{node} << 8 | static_cast<uint8_t>(byte); }

  /// From a node and a byte to the next node.
  std::unordered_map<uint64_t, uint32_t> edges_;
  std::vector<int32_t> values_{kNoValue};
};

}  // namespace frit::llm
