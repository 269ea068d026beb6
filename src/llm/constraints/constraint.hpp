// Output that follows a JSON schema, a regex or a grammar.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "frit/config.h"
#include "frit/tokenizer.hpp"

namespace frit::llm {

/// At most one of the first three is set.
struct ConstraintSpec {
  bool empty() const { return json_schema.empty() && regex.empty() && grammar.empty() && frame.empty(); }

  std::string json_schema{};
  /// It matches the whole answer.
  std::string regex{};
  /// In GBNF, starting from the rule `root`.
  std::string grammar{};
  /// Rules for what surrounds the answer, such as reasoning and tool calls. They start from `kFrameRule`, and call the
  /// answer `root`.
  std::string frame{};
};

inline constexpr const char* kFrameRule = "frit.frame";

/// Where one answer stands in its grammar. A copy goes on independently, also on another thread.
class Constraint {
 public:
  struct State;
  explicit Constraint(std::unique_ptr<State> state);
  Constraint(const Constraint& other);
  Constraint(Constraint&& other) noexcept;
  Constraint& operator=(Constraint other) noexcept;
  ~Constraint();

  /// Sets bit t%32 of word t/32 for each token t that may come next, and clears the others, among them the ids beyond
  /// the tokenizer's. An end token is allowed only where the text is complete, and after one only end tokens are.
  /// It is an error if no token is allowed, as when the vocabulary cannot spell what must follow.
  void fill_mask(std::span<uint32_t> mask);
  /// False, with no change, if the token is not allowed.
  bool accept(Token token);
  /// Takes back the last tokens that were accepted.
  void rewind(int64_t tokens);

 private:
  std::unique_ptr<State> state_;
};

/// Thread-safe. The vocabulary is prepared once for each tokenizer, on first use, and compiled grammars are cached
/// within a bound. The constraint covers every byte of every token, so the caller must not drop a first space.
Constraint make_constraint(const TokenizerState& tokenizer, const ConstraintSpec& spec, std::span<const Token> ends);

#if !FRIT_HAS_CONSTRAINTS
[[noreturn]] void refuse_constraints();
#endif

}  // namespace frit::llm
