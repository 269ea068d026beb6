#include "llm/engine/lookup.hpp"

namespace frit::llm {
namespace {

/// The longer run tells repeats of the shorter apart.
constexpr int kRunLengths[] = {6, 2};

uint64_t hash_of_run(std::span<const Token> run) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(run.data()), run.size_bytes()});
}

}  // namespace

std::vector<Token> Lookup::guess(std::span<const Token> tokens, int64_t count) {
  for (; indexed_ < std::ssize(tokens); ++indexed_) {
    for (const int length : kRunLengths) {
      if (indexed_ >= length) followers_[hash_of_run(tokens.first(indexed_).last(length))] = indexed_;
    }
  }
  for (const int length : kRunLengths) {
    const auto found = indexed_ > length ? followers_.find(hash_of_run(tokens.last(length))) : followers_.end();
    if (found == followers_.end()) continue;
    const std::span<const Token> followed = tokens.subspan(found->second);
    std::vector<Token> guesses(count);
    for (size_t i = 0; i < guesses.size(); ++i) guesses[i] = followed[i % followed.size()];
    return guesses;
  }
  return {};
}

}  // namespace frit::llm
