#include "llm/constraints/checked_grammar.hpp"

#include <fsm_builder.h>
#include <grammar_builder.h>
#include <grammar_functor.h>
#include <json_schema_converter.h>
#include <xgrammar/xgrammar.h>

#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/constraints/prepared_regex.hpp"

namespace frit::llm {
namespace {

using GrammarRules = xgrammar::Grammar::Impl;
using ExpressionKind = GrammarRules::GrammarExprType;

constexpr int64_t kMaxGrammarRules = 10'000;
/// In characters, classes and references, once repeats are written out.
constexpr int64_t kMaxGrammarSize = 250'000;

thread_local std::string xgrammar_warning;

void check_grammar_nesting(std::string_view text) {
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"': at = closing_of(text, at, '"'); break;
      case '[': at = closing_of(text, at, ']'); break;
      case '#': at = std::min(text.find('\n', at), text.size()); break;
      case '(': require_shallow(++depth); break;
      case ')': depth -= depth > 0 ? 1 : 0; break;
      default: break;
    }
  }
}

/// The expressions and the rules that the root leads to, as the nodes of one graph.
class RuleGraph {
 public:
  explicit RuleGraph(const GrammarRules& rules) : rules_(rules), nodes_(rules.NumGrammarExprs()) {
    require(rules.NumRules() <= kMaxGrammarRules, "it has {} rules, above the limit of {}", rules.NumRules(),
            kMaxGrammarRules);
    reach(rules.GetRootRule().body_expr_id);
    // The list grows as it is read.
    for (size_t next = 0; next < reached_.size();) link(reached_[next++]);
  }

  /// An expression ends once enough of its parts do: one for a choice, and otherwise all that it cannot skip.
  void require_ends() {
    std::vector<int32_t> ending;
    std::copy_if(reached_.begin(), reached_.end(), std::back_inserter(ending),
                 [&](int32_t id) { return nodes_[id].missing == 0; });
    for (size_t next = 0; next < ending.size();) {
      for (const int32_t user : nodes_[ending[next++]].users) {
        if (--nodes_[user].missing == 0) ending.push_back(user);
      }
    }
    for (const int32_t id : recursive_first()) {
      const GrammarRules::Rule& rule = rules_.GetRule(id);
      require(nodes_[rule.body_expr_id].missing <= 0, "the rule '{}' recurses without end", rule.name);
    }
  }

 private:
  struct Node {
    bool is_reached = false;
    int64_t missing = 0;
    std::vector<int32_t> users;
  };

  void reach(int32_t id) {
    if (!std::exchange(nodes_[id].is_reached, true)) reached_.push_back(id);
  }

  void need(int32_t user, int32_t part) {
    reach(part);
    nodes_[part].users.push_back(user);
    ++nodes_[user].missing;
  }

  void link(int32_t id) {
    const GrammarRules::GrammarExpr expression = rules_.GetGrammarExpr(id);
    const auto body_of = [&](int32_t rule) {
      called_.push_back(rule);
      return rules_.GetRule(rule).body_expr_id;
    };
    size_ += expression.size();
    switch (expression.type) {
      case ExpressionKind::kRuleRef: need(id, body_of(expression[0])); break;
      case ExpressionKind::kSequence:
      case ExpressionKind::kChoices:
        for (const int32_t part : expression) need(id, part);
        if (expression.type == ExpressionKind::kChoices) nodes_[id].missing = 1;
        break;
      case ExpressionKind::kRepeat:
        need(id, body_of(expression[0]));
        if (expression[1] == 0) nodes_[id].missing = 0;
        size_ += std::min<int64_t>(std::max(expression[1], expression[2]), kLongestUnrolled);
        break;
      case ExpressionKind::kTagDispatch:
        for (const auto& [tag, rule] : rules_.GetTagDispatch(expression).tag_rule_pairs) reach(body_of(rule));
        break;
      case ExpressionKind::kRegex: size_ += prepare_regex(rules_.GetRegexString(expression)).size; break;
      default: break;
    }
    require(size_ <= kMaxGrammarSize, "with its repeats written out, it is above the limit of {} items",
            kMaxGrammarSize);
  }

  /// A rule that never ends leads to a cycle of such rules, and the last call that was found lies deepest.
  std::vector<int32_t> recursive_first() const { return {called_.rbegin(), called_.rend()}; }

  const GrammarRules& rules_;
  std::vector<Node> nodes_;
  std::vector<int32_t> reached_;
  std::vector<int32_t> called_;
  int64_t size_ = 0;
};

template <class T>
T unwrap_xgrammar(xgrammar::Result<T> result) {
  if (result.IsErr()) fail(ErrorKind::value, "{}", std::move(result).UnwrapErr().what());
  return std::move(result).Unwrap();
}

}  // namespace

void call_xgrammar(const std::function<void()>& body) {
  xgrammar_warning.clear();
  try {
    body();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorKind::value, "{}", trimmed(error.what()));
  }
  require(xgrammar_warning.empty(), "it cannot be enforced: {}", xgrammar_warning);
}

xgrammar::CompiledGrammar compile_checked(xgrammar::GrammarCompiler& compiler, const std::string& text,
                                          const std::string& root) {
  require(text.find('\0') == std::string::npos, "it has a null character");
  check_grammar_nesting(text);
  std::optional<xgrammar::CompiledGrammar> compiled;
  call_xgrammar([&] {
    const xgrammar::Grammar grammar = xgrammar::Grammar::FromEBNF(text, root);
    RuleGraph(*grammar.ImplPtr()).require_ends();
    compiled = compiler.CompileGrammar(grammar);
  });
  return *compiled;
}

void check_json_pattern(const std::string& regex) {
  prepare_regex(regex);
  call_xgrammar([&] {
    xgrammar::GrammarBuilder long_repeats;
    const xgrammar::FSMWithStartEnd automaton = unwrap_xgrammar(xgrammar::RegexFSMBuilder::BuildWithForbiddenChars(
        regex, xgrammar::GrammarFSMBuilder::JSONStringForbiddenChars(), &long_repeats));
    std::unordered_set<int> states;
    automaton.GetReachableStates(&states);
    require(std::any_of(states.begin(), states.end(), [&](int state) { return automaton.IsEndState(state); }),
            "it needs a quote, a backslash or a control character");
  });
}

std::string integer_range_regex(int64_t least, int64_t most) {
  std::string regex;
  call_xgrammar([&] { regex = xgrammar::GenerateRangeRegex(least, most); });
  return regex;
}

std::optional<std::string> decimal_range_regex(NumberBound least, NumberBound most) {
  std::optional<std::string> regex;
  call_xgrammar([&] {
    regex = xgrammar::GenerateFloatRangeRegex(least.value, most.value, least.is_exclusive, most.is_exclusive);
    if (unwrap_xgrammar(xgrammar::RegexFSMBuilder::MatchesEmpty(*regex))) regex.reset();
  });
  return regex;
}

}  // namespace frit::llm

// XGrammar calls these in place of printing.
namespace xgrammar {

void LogFatalImpl(const std::string& /*file*/, int /*lineno*/, const std::string& message) {
  // What precedes this quotes a condition in its source.
  constexpr std::string_view kCheck = " is false: ";
  const size_t check = message.starts_with("Check failed") ? message.find(kCheck) : std::string::npos;
  throw std::runtime_error(check == std::string::npos ? message : message.substr(check + kCheck.size()));
}

void LogMessageImpl(const std::string& /*file*/, int /*lineno*/, int level, const std::string& message) {
  if (level == XGRAMMAR_LOG_LEVEL_WARNING) frit::llm::xgrammar_warning = message;
}

}  // namespace xgrammar
