// Regexes from files that may hold anything, run by PCRE2 with a bound on their work.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "llm/text/text_range.hpp"

namespace frit::llm {

class Pattern {
 public:
  /// For a step that has no pattern.
  Pattern() = default;
  /// In Oniguruma's syntax.
  explicit Pattern(std::string_view regex);
  static Pattern literal(std::string_view text);

  /// In PCRE2's syntax, in which two spellings of a character are the same.
  const std::string& translated() const { return translated_; }
  bool operator==(const Pattern& other) const { return translated_ == other.translated_; }

 private:
  friend class Matcher;

  /// As errors call it.
  std::string label_;
  std::string translated_;
  std::shared_ptr<void> code_;
};

/// One thread's searches. They share a budget of steps that grows with the text, and fail once it is spent.
class Matcher {
 public:
  Matcher();
  ~Matcher();

  /// The matches in valid UTF-8, in order. One may be empty, unless it touches the one before.
  std::vector<TextRange> find_all(const Pattern& pattern, std::string_view text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace frit::llm
