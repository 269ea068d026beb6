// A JSON schema as a grammar, all of whose texts are valid. A keyword that would break that promise is refused by name.
//
// XGrammar's own converter is not used, as it makes no such promise: it lets control characters into a string that has
// a length, and quotes into some that have a pattern, and it drops the keywords beside `$ref`, `enum` and `anyOf`.
#pragma once

#include <functional>

#include "llm/constraints/grammar_writer.hpp"
#include "llm/text/subschemas.hpp"

namespace frit::llm {

/// How values are spelled. By default, as JSON. All but the texts are expressions of the grammar.
struct ValueSyntax {
  /// If set, it stands on both sides of a string, which has no escapes, and keys and punctuation are bare.
  std::string quote{};
  std::string quote_text{};
  /// True, False and None.
  bool is_python = false;

  /// If set, the outermost object is the arguments of a call, with no braces, and this writes each.
  std::function<std::string(const std::string& name, const std::string& value)> argument{};
  std::string argument_separator = R"("")";
  /// If set, an argument that is a string has no quotes, and runs up to this.
  std::string argument_end_text{};
};

class SchemaGrammar {
 public:
  SchemaGrammar(GrammarWriter& writer, const io::OrderedJson& schema, ValueSyntax syntax = {});

  /// Writes the rules, and returns the name of the first. Only values of these `JsonTypes` are written.
  std::string value(uint8_t types = kAnyJson);

 private:
  enum class Level : uint8_t { outermost, argument, inner };
  /// Nothing if no value is valid.
  using Expression = std::optional<std::string>;

  Expression rule_for(const Conjunction& schema, Level level);
  std::vector<std::string> alternatives(const Conjunction& schema, Level level);
  std::vector<std::string> constants(const Conjunction& schema, Level level);
  std::string constant(const io::OrderedJson& value, Level level);
  Expression number(const Conjunction& schema, bool is_integer);
  Expression string(const Conjunction& schema, Level level);
  Expression array(const Conjunction& schema);
  Expression object(const Conjunction& schema, Level level);
  Expression named_members(const Conjunction& schema, const std::vector<std::string>& names, Level level);
  Expression free_members(const Conjunction& schema);
  std::string member(const std::string& name, const std::string& value, Level level);
  std::string bracketed(const char* opening, const std::string& content, bool may_be_empty, const char* closing) const;
  bool is_arguments(Level level) const { return level == Level::outermost && syntax_.argument; }
  bool is_bare(Level level) const { return level == Level::argument && !syntax_.argument_end_text.empty(); }

  GrammarWriter& writer_;
  ValueSyntax syntax_;
  Conjunction::Document document_;
  std::string space_, comma_, colon_;
  std::map<std::pair<std::vector<const void*>, Level>, Expression> rules_;
  uint8_t outermost_types_ = kAnyJson;
  int depth_ = 0;
  /// The innermost part of the last subschema that had no valid value.
  std::string impossible_path_;
};

}  // namespace frit::llm
