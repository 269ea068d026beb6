#include "llm/constraints/constraint.hpp"

#include "core/fail.hpp"

#if FRIT_HAS_CONSTRAINTS
#include <xgrammar/xgrammar.h>

#include <list>

#include "io/utf8.hpp"
#include "llm/constraints/checked_grammar.hpp"
#include "llm/constraints/schema_grammar.hpp"
#include "llm/constraints/utf8_masks.hpp"
#include "llm/text/tokenizer_state.hpp"
#endif

namespace frit::llm {

#if FRIT_HAS_CONSTRAINTS
namespace {

constexpr size_t kMaxConstraintBytes = 1 << 20;
constexpr size_t kCachedGrammars = 64;
/// XGrammar gives a third of this to the masks of rules, which grammars share.
constexpr int64_t kCompilerCacheBytes = 192 << 20;
/// Finding the rules that can be shared takes quadratic time.
constexpr size_t kLargestSharingBytes = 32 << 10;

xgrammar::TokenizerInfo spell_for_xgrammar(const TokenizerState& tokenizer) {
  std::vector<std::string> pieces = tokenizer.pieces;
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (tokenizer.vocabulary.tokens[id].is_control()) pieces[id].insert(0, kControlPrefix);
  }
  return {pieces, xgrammar::VocabType::RAW, std::nullopt, std::vector<int32_t>()};
}

std::string answer_rules(const ConstraintSpec& spec) {
  if (!spec.grammar.empty()) return spec.grammar;
  GrammarWriter writer("");
  if (!spec.regex.empty()) writer.define("root", regex_expression(spec.regex));
  if (!spec.json_schema.empty()) {
    const io::OrderedJson schema = io::parse_ordered_json(spec.json_schema);
    writer.define("root", SchemaGrammar(writer, schema).value());
  }
  return writer.text();
}

}  // namespace

/// What all constraints on one tokenizer share.
class GrammarCache {
 public:
  explicit GrammarCache(const TokenizerState& tokenizer) : GrammarCache(tokenizer, spell_for_xgrammar(tokenizer)) {}

  xgrammar::CompiledGrammar compile(const ConstraintSpec& spec) {
    const Key key{spec.json_schema, spec.regex, spec.grammar, spec.frame};
    if (const std::optional<xgrammar::CompiledGrammar> found = find(key)) return *found;
    const std::string text = answer_rules(spec) + "\n" + spec.frame;
    xgrammar::CompiledGrammar compiled = compile_checked(text.size() <= kLargestSharingBytes ? sharing_ : separate_,
                                                         text, spec.frame.empty() ? "root" : kFrameRule);
    const std::lock_guard lock(mutex_);
    recent_.emplace_front(key, compiled);
    if (recent_.size() > kCachedGrammars) recent_.pop_back();
    return compiled;
  }

  const Utf8Masks utf8;

 private:
  using Key = std::array<std::string, 4>;

  /// A state's mask is computed when it is first reached, so the time to compile does not grow with the vocabulary.
  GrammarCache(const TokenizerState& tokenizer, const xgrammar::TokenizerInfo& spelled)
      : utf8(tokenizer),
        sharing_(spelled, 1, true, kCompilerCacheBytes, true),
        separate_(spelled, 1, false, -1, true) {}

  std::optional<xgrammar::CompiledGrammar> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::find_if(recent_.begin(), recent_.end(), [&](const auto& each) { return each.first == key; });
    if (found == recent_.end()) return std::nullopt;
    recent_.splice(recent_.begin(), recent_, found);
    return found->second;
  }

  xgrammar::GrammarCompiler sharing_;
  xgrammar::GrammarCompiler separate_;
  std::mutex mutex_;
  std::list<std::pair<Key, xgrammar::CompiledGrammar>> recent_;
};

/// The matcher never sees an end token.
struct Constraint::State {
  bool may_end() const { return matcher.IsCompleted(); }

  std::shared_ptr<const GrammarCache> cache;
  xgrammar::GrammarMatcher matcher;
  std::vector<Token> ends;
  /// Before the first token, and after each one that the matcher took.
  std::vector<Utf8Masks::State> utf8{Utf8Masks::kBetweenCharacters};
  int64_t accepted_ends = 0;
};

Constraint::Constraint(const Constraint& other) : state_(std::make_unique<State>(*other.state_)) {
  state_->matcher = state_->matcher.Fork();
}

void Constraint::fill_mask(std::span<uint32_t> mask) {
  const std::span<const uint32_t> valid = state_->cache->utf8.mask(state_->utf8.back());
  std::vector<uint32_t> allowed(valid.size());
  if (state_->accepted_ends == 0) {
    int64_t words = std::ssize(allowed);
    DLTensor tensor{allowed.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
    call_xgrammar([&] { state_->matcher.FillNextTokenBitmask(&tensor); });
  }
  const size_t shared = std::min(mask.size(), allowed.size());
  for (size_t word = 0; word < shared; ++word) mask[word] = allowed[word] & valid[word];
  std::fill(mask.begin() + static_cast<int64_t>(shared), mask.end(), 0);
  for (const Token end : state_->ends) {
    if (end / 32 >= std::ssize(mask)) continue;
    const uint32_t bit = 1U << (end % 32);
    mask[end / 32] = state_->may_end() ? mask[end / 32] | bit : mask[end / 32] & ~bit;
  }
  require(std::any_of(mask.begin(), mask.end(), [](uint32_t word) { return word != 0; }),
          "the constraint allows no token after the first {} of the answer", state_->utf8.size() - 1);
}

bool Constraint::accept(Token token) {
  State& state = *state_;
  if (std::find(state.ends.begin(), state.ends.end(), token) != state.ends.end()) {
    if (state.may_end()) ++state.accepted_ends;
    return state.may_end();
  }
  const Utf8Masks::State next = state.cache->utf8.after(state.utf8.back(), token);
  if (state.accepted_ends > 0 || next == Utf8Masks::kInvalid) return false;
  bool is_allowed = false;
  call_xgrammar([&] { is_allowed = state.matcher.AcceptToken(token); });
  if (is_allowed) state.utf8.push_back(next);
  return is_allowed;
}

void Constraint::rewind(int64_t tokens) {
  const int64_t accepted = std::ssize(state_->utf8) - 1 + state_->accepted_ends;
  require(tokens >= 0 && tokens <= accepted, "a constraint that took {} tokens cannot take back {}", accepted, tokens);
  const int64_t ends = std::min(tokens, state_->accepted_ends);
  state_->accepted_ends -= ends;
  call_xgrammar([&] { state_->matcher.Rollback(static_cast<int>(tokens - ends)); });
  state_->utf8.resize(state_->utf8.size() - (tokens - ends));
}

Constraint make_constraint(const TokenizerState& tokenizer, const ConstraintSpec& spec, std::span<const Token> ends) {
  const std::array<const std::string*, 3> kinds{&spec.json_schema, &spec.regex, &spec.grammar};
  require(std::count_if(kinds.begin(), kinds.end(), [](const std::string* text) { return !text->empty(); }) <= 1,
          "give only one of json_schema, regex and grammar");
  require(!spec.empty(), "the constraint is empty");
  for (const Token end : ends) require(end >= 0, "the end token {} is out of range, expected 0 or more", end);
  const char* subject = !spec.json_schema.empty() ? "json_schema"
                        : !spec.regex.empty()     ? "regex"
                        : !spec.grammar.empty()   ? "grammar"
                                                  : "tools";
  return with_subject(subject, [&] {
    for (const std::string* text : kinds) {
      require(text->size() <= kMaxConstraintBytes, "it has {} bytes, above the limit of {}", text->size(),
              kMaxConstraintBytes);
      io::require_utf8(*text);
    }
    std::unique_lock lock(tokenizer.grammars_mutex);
    if (!tokenizer.grammars) call_xgrammar([&] { tokenizer.grammars = std::make_shared<GrammarCache>(tokenizer); });
    lock.unlock();
    const xgrammar::GrammarMatcher matcher(tokenizer.grammars->compile(spec));
    return Constraint(std::make_unique<Constraint::State>(
        Constraint::State{tokenizer.grammars, matcher, {ends.begin(), ends.end()}}));
  });
}

#else

void refuse_constraints() {
  fail(ErrorKind::value, "this frit was built with FRIT_CONSTRAINTS=OFF, so it cannot constrain output");
}

struct Constraint::State {};

Constraint::Constraint(const Constraint& /*other*/) { refuse_constraints(); }
void Constraint::fill_mask(std::span<uint32_t> /*mask*/) { refuse_constraints(); }
bool Constraint::accept(Token /*token*/) { refuse_constraints(); }
void Constraint::rewind(int64_t /*tokens*/) { refuse_constraints(); }

Constraint make_constraint(const TokenizerState& /*tokenizer*/, const ConstraintSpec& /*spec*/,
                           std::span<const Token> /*ends*/) {
  refuse_constraints();
}

#endif

Constraint::Constraint(std::unique_ptr<State> state) : state_(std::move(state)) {}
Constraint::Constraint(Constraint&& other) noexcept = default;
Constraint::~Constraint() = default;

Constraint& Constraint::operator=(Constraint other) noexcept {
  state_ = std::move(other.state_);
  return *this;
}

}  // namespace frit::llm
