#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "llm/engine/sequence.hpp"

namespace frit::llm {

/// A tree of pages by their tokens. A page's parent is the page before it, and only a full page has children.
class PrefixIndex {
 public:
  struct Key {
    /// The page `number` of a sequence, with its tokens before `end`.
    static Key of(const Sequence& sequence, int64_t number, int64_t end);
    auto operator<=>(const Key&) const = default;

    Page parent;
    std::string scope;
    std::vector<Token> tokens;
  };

  struct Match {
    Page page;
    /// How many of its first tokens are the key's, and how many it has.
    int64_t common;
    int64_t tokens;
  };

  /// The page with the same parent that starts with the most of the key's tokens.
  std::optional<Match> find(const Key& key) const;
  /// Gives the page that has the key afterwards, which is an earlier one if there was one.
  Page insert(Key key, Page page);
  void erase(Page page);
  bool contains(Page page) const { return entries_.contains(page); }

 private:
  std::map<Key, Page> pages_;
  std::unordered_map<Page, std::map<Key, Page>::iterator> entries_;
};

}  // namespace frit::llm
