#pragma once

#include "frit/engine.hpp"
#include "llm/engine/lookup.hpp"
#include "llm/engine/runner.hpp"

namespace frit::llm {

/// What a drafter keeps for one answer.
struct DraftState {
  /// After a step that checked `drafted` tokens.
  void learn(int64_t drafted, int64_t accepted);
  /// That the next drafted token is accepted, once those before it are.
  double chance() const { return (hits + 2) / (hits + misses + 3); }

  Lookup lookup;
  /// In the draft model's cache. Its first `verified` tokens are the answer's.
  Sequence sequence;
  int64_t verified = 0;
  /// Recent outcomes, which fade.
  double hits = 0;
  double misses = 0;
};

/// Guesses the next tokens of answers: as many as are likely to pay for checking them.
class Drafter {
 public:
  struct Wish {
    const Sequence& sequence;
    DraftState& state;
    int64_t most;
    std::vector<Token> drafts{};
  };

  Drafter(const Model& target, const Draft& draft, int64_t context);

  /// Fills in the `drafts`, which may stay empty.
  void guess(std::span<Wish> wishes, const Progress& progress);
  /// For an answer that ends, or is set aside.
  void release(DraftState& state);

 private:
  int64_t best_count(double chance, int64_t most) const;
  bool catch_up(const Wish& wish);
  void guess_by_model(std::vector<Wish*> wishes, const Progress& progress);

  std::optional<Runner> runner_;
  int64_t vocabulary_;
  /// In plain steps: what drafting costs at all, and what each drafted token adds.
  double fixed_cost_;
  double token_cost_;
};

}  // namespace frit::llm
