#pragma once

#include <memory>
#include <string>
#include <vector>

namespace frit::llm {

/// One stage of a pre-tokenizer. It cuts text at both ends of every match of a pattern.
class Splitter {
 public:
  /// GPT-2's words: contractions, then runs of letters, of digits, of other signs and of white space.
  static Splitter gpt2_words();
  static Splitter digits(bool one_by_one);

  /// `pieces` are valid UTF-8.
  std::vector<std::string_view> split(const std::vector<std::string_view>& pieces) const;

 private:
  explicit Splitter(const std::string& pattern);

  std::shared_ptr<void> code_;
};

}  // namespace frit::llm
