#include "llm/engine/drafter.hpp"

#include "core/fail.hpp"
#include "io/file.hpp"
#include "llm/engine/sampler.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kMostDrafts = 7;

void require_same_tokens(const ModelState& target, const ModelState& draft) {
  if (!target.tokenizer || !draft.tokenizer) return;
  const std::vector<std::string>& ours = target.tokenizer->state().pieces;
  const auto [own, other] = std::ranges::mismatch(ours, draft.tokenizer->state().pieces);
  // Sizes of one family often differ in a few added tokens, which are only guessed less well.
  constexpr int64_t kAddedTokens = 1024;
  require(ours.end() - own <= std::min(kAddedTokens, std::ssize(ours) / 16),
          "the draft model has another tokenizer: its token {} is not the model's", own - ours.begin());
}

}  // namespace

void DraftState::learn(int64_t drafted, int64_t accepted) {
  constexpr double kKept = 0.85;
  constexpr double kKeptUnchecked = 0.97;
  const double kept = drafted > 0 ? kKept : kKeptUnchecked;
  hits = hits * kept + static_cast<double>(accepted);
  misses = misses * kept + (accepted < drafted ? 1 : 0);
}

// The costs are fixed, and not timed, as ranks must agree. A GPU pays for leaving its mat-vec, and then little more.
Drafter::Drafter(const Model& target, const Draft& draft, int64_t context)
    : vocabulary_(target.info().vocabulary),
      fixed_cost_(target.device().is_cpu() ? 0 : 0.45),
      token_cost_(target.device().is_cpu() ? 0.2 : 0.02) {
  if (!draft.model) return;
  require_same_tokens(target.state(), draft.model->state());
  token_cost_ += static_cast<double>(draft.model->info().parameters) / static_cast<double>(target.info().parameters);
  const StreamScope scope{Stream(draft.model->device())};
  runner_.emplace(*draft.model, CacheOptions{.context = std::min(context, draft.model->info().context)});
}

int64_t Drafter::best_count(double chance, int64_t most) const {
  int64_t best = 0;
  double best_rate = 1;
  double expected_tokens = 1;
  for (int64_t count = 1; count <= std::min(most, kMostDrafts); ++count) {
    expected_tokens = 1 + chance * expected_tokens;
    const double rate = expected_tokens / (1 + fixed_cost_ + token_cost_ * static_cast<double>(count));
    if (rate > best_rate) std::tie(best, best_rate) = std::tie(count, rate);
  }
  return best;
}

/// Makes the draft model's sequence the answer's.
bool Drafter::catch_up(const Wish& wish) {
  Sequence& own = wish.state.sequence;
  const std::span<const Token> added = std::span(wish.sequence.tokens).subspan(wish.state.verified);
  const auto is_unknown = [&](Token token) { return token >= runner_->model.info().vocabulary; };
  if (wish.sequence.size() + wish.most > runner_->pool.context() || std::ranges::any_of(added, is_unknown))
    return false;
  const int64_t right =
      std::ranges::mismatch(added, std::span(own.tokens).subspan(wish.state.verified)).in1 - added.begin();
  runner_->pool.rewind(own, std::min(wish.state.verified + right, wish.sequence.size() - 1));
  own.tokens.resize(std::exchange(wish.state.verified, wish.sequence.size()));
  own.tokens.insert(own.tokens.end(), added.begin(), added.end());
  own.scope = wish.sequence.scope;
  own.marks = {own.size()};
  return !own.pages.empty() || runner_->pool.admit(own, own.size() - 1, 0);
}

void Drafter::guess_by_model(std::vector<Wish*> wishes, const Progress& progress) {
  const StreamScope scope(runner_->stream);
  std::erase_if(wishes, [&](const Wish* wish) { return !catch_up(*wish); });
  for (;;) {
    std::erase_if(wishes, [&](const Wish* wish) { return !runner_->pool.reserve(wish->state.sequence); });
    if (wishes.empty()) return;
    io::report(progress, "drafting", 0, 0);
    std::vector<Chunk> chunks;
    for (const Wish* wish : wishes) {
      Sequence& own = wish->state.sequence;
      const int64_t count = std::min(own.unread(), kStepTokens / std::ssize(wishes));
      chunks.push_back(runner_->chunk(own, count, count == own.unread() ? 1 : 0));
    }
    const std::vector<Token> picked = Sampler(runner_->run(chunks, {})).pick();
    std::vector<Wish*> going_on;
    for (size_t i = 0, row = 0; i < wishes.size(); ++i) {
      Wish& wish = *wishes[i];
      runner_->pool.advance(wish.state.sequence, chunks[i].tokens);
      // One that is far behind goes on reading in the next step.
      const Token token = chunks[i].logits > 0 ? picked[row++] : Sampler::kNone;
      if (token == Sampler::kNone || token >= vocabulary_) continue;
      wish.state.sequence.tokens.push_back(wish.drafts.emplace_back(token));
      if (std::ssize(wish.drafts) < wish.most) going_on.push_back(&wish);
    }
    wishes = going_on;
  }
}

void Drafter::guess(std::span<Wish> wishes, const Progress& progress) {
  std::vector<Wish*> worthwhile;
  for (Wish& wish : wishes) {
    wish.most = best_count(wish.state.chance(), wish.most);
    if (wish.most > 0) worthwhile.push_back(&wish);
  }
  if (runner_) return guess_by_model(worthwhile, progress);
  for (Wish* wish : worthwhile) wish->drafts = wish->state.lookup.guess(wish->sequence.tokens, wish->most);
}

void Drafter::release(DraftState& state) {
  if (!runner_) return;
  runner_->pool.publish(state.sequence, std::min(state.sequence.cached, state.verified));
  runner_->pool.release(state.sequence);
}

}  // namespace frit::llm
