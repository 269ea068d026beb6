#include "llm/constraints/schema_grammar.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/constraints/checked_grammar.hpp"
#include "llm/constraints/string_formats.hpp"

namespace frit::llm {
namespace {

constexpr const char* kNothing = R"("")";
/// Numerals and white space are bounded, so that a weak model cannot go on with them for ever.
constexpr const char* kIntegerRule = R"("0" | "-"? [1-9] [0-9]{0,18})";
constexpr const char* kNumberRule = R"("-"? ("0" | [1-9] [0-9]{0,18}) ("." [0-9]{1,20})? ([eE] [+-]? [0-9]{1,2})?)";
constexpr const char* kSpaceRule = R"("" | " " | "\n" [ \t]{0,40})";
/// After the opening quote. A surrogate comes only in a pair.
constexpr const char* kRestOfString =
    R"(([^"\\\x00-\x1f]|\\(["\\/bfnrt]|u([0-9a-cA-Ce-fE-F][0-9a-fA-F]|[dD][0-7]|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]))"
    R"([0-9a-fA-F]{2}))*")";
/// This hint rules out most tokens that run past a closing quote once, and not for each mask.
constexpr const char* kAfterString = R"( (= [,:)}\] \n]))";
constexpr const char* kUnescaped = R"([^"\\\x00-\x1f])";

void refuse_any(const Conjunction& schema, std::initializer_list<const char*> keywords, std::string_view why = "") {
  for (const char* keyword : keywords) {
    for (const Subschema& found : schema.all(keyword)) found.refuse(why);
  }
}

/// The tighter of a limit and its exclusive form, if there is either. `sign` is 1 for a lower limit, and -1 for an
/// upper.
std::optional<NumberBound> number_bound(const Conjunction& schema, double sign) {
  std::optional<NumberBound> bound;
  for (const bool is_exclusive : {false, true}) {
    const char* keyword =
        is_exclusive ? (sign > 0 ? "exclusiveMinimum" : "exclusiveMaximum") : (sign > 0 ? "minimum" : "maximum");
    for (const Subschema& found : schema.all(keyword)) {
      found.expect(found.json->is_number(), "a number");
      const auto value = found.json->get<double>();
      if (sign * value > 1e15) found.refuse("beyond 1e15");
      if (!bound || sign * value >= sign * bound->value) bound = {value, is_exclusive};
    }
  }
  return bound;
}

/// Doubles hold every integer up to 9e15. From 1e9 on they no longer tell all numerals of six decimals apart, so an
/// exclusive bound moves by a whole number there.
NumberBound writable(std::optional<NumberBound> bound, double sign, bool is_integer) {
  constexpr double kLargest = 9e15;
  if (!bound || std::abs(bound->value) > kLargest) return {-sign * kLargest, false};
  if (!is_integer && !(bound->is_exclusive && std::abs(bound->value) >= 1e9)) return *bound;
  const double inward = sign * bound->value;
  return {sign * (bound->is_exclusive ? std::floor(inward) + 1 : std::ceil(inward)), false};
}

/// Whether a constant meets the limits beside it.
bool meets_limits(const io::OrderedJson& value, const Conjunction& schema) {
  constexpr const char* kWhy = "beside 'enum' or 'const'";
  if (value.is_number()) {
    refuse_any(schema, {"multipleOf"}, kWhy);
    const auto is_within = [&](double sign) {
      const std::optional<NumberBound> bound = number_bound(schema, sign);
      const double margin = bound ? sign * (value.get<double>() - bound->value) : 1;
      return margin > 0 || (margin == 0 && !bound->is_exclusive);
    };
    return is_within(1) && is_within(-1);
  }
  if (value.is_string()) {
    refuse_any(schema, {"pattern"}, kWhy);
    const auto& text = value.get_ref<const std::string&>();
    const int64_t length = std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
    return length >= schema.least("minLength") && length <= schema.most("maxLength").value_or(length);
  }
  if (value.is_array())
    refuse_any(schema, {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains", "unevaluatedItems"},
               kWhy);
  if (value.is_object()) {
    refuse_any(schema,
               {"properties", "required", "additionalProperties", "patternProperties", "propertyNames", "minProperties",
                "maxProperties", "unevaluatedProperties", "dependentRequired", "dependentSchemas", "dependencies"},
               kWhy);
  }
  return true;
}

/// A schema's pattern need match only a part of the string.
std::string whole_string_regex(const Subschema& pattern) {
  pattern.expect(pattern.json->is_string(), "a string");
  std::string_view regex = pattern.json->get_ref<const std::string&>();
  const bool at_start = regex.starts_with('^');
  regex.remove_prefix(at_start ? 1 : 0);
  const size_t backslashes = regex.size() < 2 ? 0 : regex.size() - 2 - regex.find_last_not_of('\\', regex.size() - 2);
  const bool at_end = regex.ends_with('$') && backslashes % 2 == 0;
  regex.remove_suffix(at_end ? 1 : 0);
  try {
    check_json_pattern(std::string(regex));
  } catch (const Error& error) {
    pattern.refuse(fmt::format("({})", error.what()));
  }
  return fmt::format("{}(?:{}){}", at_start ? "" : ".*", regex, at_end ? "" : ".*");
}

/// From `pattern` or `format`, if there is either.
std::optional<std::string> string_regex(const Conjunction& schema) {
  std::optional<std::string> regex;
  for (const char* keyword : {"pattern", "format"}) {
    for (const Subschema& found : schema.all(keyword)) {
      const std::string next = found.path.ends_with("pattern") ? whole_string_regex(found) : format_regex(found);
      if (regex && regex != next) found.refuse("beside another 'pattern' or 'format'");
      regex = next;
    }
  }
  if (regex && schema.least("minLength") > 0) refuse_any(schema, {"minLength"}, "beside 'pattern' or 'format'");
  if (regex) refuse_any(schema, {"maxLength"}, "beside 'pattern' or 'format'");
  return regex;
}

/// The items from the second on, if there are from `least` to `most` in all.
std::string after_first(const std::string& item, int64_t least, std::optional<int64_t> most) {
  return repeat_expression(item, std::max<int64_t>(least - 1, 0), most ? std::optional(*most - 1) : std::nullopt);
}

}  // namespace

SchemaGrammar::SchemaGrammar(GrammarWriter& writer, const io::OrderedJson& schema, ValueSyntax syntax)
    : writer_(writer), syntax_(std::move(syntax)), document_{&schema} {
  const bool has_spaces = syntax_.quote.empty();
  space_ = has_spaces ? writer_.rule("space", kSpaceRule) : kNothing;
  comma_ = R"("," )" + space_;
  colon_ = has_spaces ? R"(":" " "?)" : R"(":")";
}

std::string SchemaGrammar::value(uint8_t types) {
  outermost_types_ = types;
  Conjunction schema(document_);
  schema.add({document_.root});
  const Expression rule = rule_for(schema, Level::outermost);
  require(rule.has_value(), "no value is valid at {}", impossible_path_);
  return *rule;
}

SchemaGrammar::Expression SchemaGrammar::rule_for(const Conjunction& schema, Level level) {
  constexpr int kMaxDepth = 100;
  const auto [known, is_new] = rules_.try_emplace({schema.identity(), level});
  if (!is_new) return known->second;
  require(++depth_ <= kMaxDepth, "{} is nested more than {} deep", schema.path(), kMaxDepth);
  const std::string name = writer_.new_name(schema.path());
  known->second = name;
  std::string outer_path = std::exchange(impossible_path_, "");
  const std::vector<std::string> choices = alternatives(schema, level);
  --depth_;
  // A rule that has no value may be in use already, by recursion. It never ends, and so the grammar is refused.
  writer_.define(name, choices.empty() ? R"("!" )" + name : choice_expression(choices));
  if (!choices.empty()) {
    impossible_path_ = std::move(outer_path);
    return name;
  }
  if (impossible_path_.empty()) impossible_path_ = schema.path();
  return known->second = std::nullopt;
}

std::vector<std::string> SchemaGrammar::alternatives(const Conjunction& schema, Level level) {
  std::vector<std::string> choices;
  const auto offer = [&](const Expression& expression) {
    if (expression) choices.push_back(*expression);
  };
  if (schema.has_union()) {
    for (const Conjunction& branch : schema.branches()) offer(rule_for(branch, level));
    return choices;
  }
  if (schema.constants()) return constants(schema, level);
  const uint8_t types = schema.types() & (level == Level::outermost ? outermost_types_ : uint8_t{kAnyJson});
  if ((types & kJsonNull) != 0) offer(constant(nullptr, level));
  if ((types & kJsonBoolean) != 0) offer(constant(true, level) + " | " + constant(false, level));
  if ((types & kJsonInteger) != 0) offer(number(schema, (types & kJsonFraction) == 0));
  if ((types & kJsonString) != 0) offer(string(schema, level));
  if ((types & kJsonArray) != 0) offer(array(schema));
  if ((types & kJsonObject) != 0) offer(object(schema, level));
  return choices;
}

std::vector<std::string> SchemaGrammar::constants(const Conjunction& schema, Level level) {
  if (is_arguments(level)) refuse_any(schema, {"const", "enum"}, "for all of a call's arguments");
  // XGrammar does not merge the prefixes of a longer list, and each mask would take seconds.
  constexpr size_t kMaxConstantsBytes = 90'000;
  size_t bytes = 0;
  std::vector<std::string> choices;
  for (const io::OrderedJson* value : schema.constants().value_or(std::vector<const io::OrderedJson*>())) {
    if (level == Level::outermost && (json_type_of(*value) & outermost_types_) == 0) continue;
    if (!meets_limits(*value, schema)) continue;
    choices.push_back(constant(*value, level));
    document_.spend(choices.back().size() / 4);
    bytes += choices.back().size();
    require(bytes <= kMaxConstantsBytes, "the values of {} are above the limit of {} bytes", schema.path(),
            kMaxConstantsBytes);
  }
  return choices;
}

std::string SchemaGrammar::constant(const io::OrderedJson& value, Level level) {
  if (value.is_structured()) {
    std::vector<std::string> parts;
    for (const auto& item : value.items()) {
      const std::string part = constant(item.value(), Level::inner);
      parts.push_back(value.is_object() ? member(item.key(), part, Level::inner) : part);
    }
    const std::string content = fmt::format("{}", fmt::join(parts, " " + comma_ + " "));
    return value.is_object() ? bracketed("{", content, false, "}") : bracketed("[", content, false, "]");
  }
  if (value.is_string() && is_bare(level)) return literal_expression(value.get<std::string>());
  if (value.is_string() && !syntax_.quote.empty())
    return fmt::format("{0} {1} {0}", syntax_.quote, literal_expression(value.get<std::string>()));
  if (syntax_.is_python && value.is_null()) return R"("None")";
  if (syntax_.is_python && value.is_boolean()) return value.get<bool>() ? R"("True")" : R"("False")";
  return literal_expression(value.dump());
}

SchemaGrammar::Expression SchemaGrammar::number(const Conjunction& schema, bool is_integer) {
  for (const Subschema& step : schema.all("multipleOf")) {
    if (*step.json != 1) step.refuse();
    is_integer = true;
  }
  const std::optional<NumberBound> lower = number_bound(schema, 1);
  const std::optional<NumberBound> upper = number_bound(schema, -1);
  if (!lower && !upper) return is_integer ? writer_.rule("integer", kIntegerRule) : writer_.rule("number", kNumberRule);
  if (lower && upper && lower->value > upper->value) return std::nullopt;
  const NumberBound least = writable(lower, 1, is_integer);
  const NumberBound most = writable(upper, -1, is_integer);
  if (least.value > most.value) return std::nullopt;
  constexpr size_t kStepsOfRange = 500;
  document_.spend(kStepsOfRange);
  if (is_integer) {
    const std::string regex = integer_range_regex(static_cast<int64_t>(least.value), static_cast<int64_t>(most.value));
    return writer_.rule("integer", regex_expression(regex));
  }
  const std::optional<std::string> regex = decimal_range_regex(least, most);
  if (!regex) refuse_any(schema, {"minimum", "exclusiveMinimum"}, "as no numeral of six decimals is in its range");
  return regex ? Expression(writer_.rule("number", regex_expression(*regex))) : std::nullopt;
}

SchemaGrammar::Expression SchemaGrammar::string(const Conjunction& schema, Level level) {
  const int64_t least = schema.least("minLength");
  const std::optional<int64_t> most = schema.most("maxLength");
  if (most && least > *most) return std::nullopt;
  const bool is_json = !is_bare(level) && syntax_.quote.empty();
  const std::string quote = is_bare(level) ? kNothing : is_json ? R"("\"")" : syntax_.quote;
  const std::string& end = is_bare(level) ? syntax_.argument_end_text : syntax_.quote_text;
  if (const std::optional<std::string> regex = string_regex(schema)) {
    document_.spend(regex->size());
    return fmt::format("{0} {1} {0}", quote, writer_.rule("pattern", regex_expression(*regex, true)));
  }
  // XGrammar counts quickly only the repeats of one class, so the characters that are counted have no escapes. A marker
  // that ends a string has a '<'.
  const char* counted = is_json ? kUnescaped : "[^<]";
  if (most) return fmt::format("{0} {1}{{{2},{3}}} {0}", quote, counted, least, *most);
  const std::string start = least > 0 ? fmt::format("{} {}{{{}}}", quote, counted, least) : quote;
  if (!is_json) return fmt::format("{} {} {}", start, writer_.rule("text", text_without_expression({end})), quote);
  return start + " " + writer_.rule("string", regex_expression(kRestOfString) + kAfterString);
}

SchemaGrammar::Expression SchemaGrammar::array(const Conjunction& schema) {
  refuse_any(schema, {"contains", "unevaluatedItems"});
  const int64_t least = schema.least("minItems");
  std::optional<int64_t> most = schema.most("maxItems");
  for (const Subschema& unique : schema.all("uniqueItems")) {
    if (*unique.json != false && most.value_or(2) > 1) unique.refuse();
  }
  size_t listed = 0;
  for (const Subschema& first : schema.all("prefixItems")) listed = std::max(listed, first.items().size());
  // One rule for each listed item, and one for all others. The list ends before an item that has no value.
  std::vector<std::string> items;
  while (items.size() <= listed && std::ssize(items) < most.value_or(INT64_MAX)) {
    if (const Expression item = rule_for(schema.item(items.size()), Level::inner)) {
      items.push_back(*item);
    } else {
      most = std::ssize(items);
    }
  }
  if (most && least > *most) return std::nullopt;
  if (items.empty()) return bracketed("[", "", true, "]");
  const int64_t last = std::ssize(items) - 1;
  std::string rest = after_first(comma_ + " " + items.back(), least - last, most ? std::optional(*most - last) : most);
  for (int64_t index = last; index > 0; --index)
    rest = writer_.rule("items", fmt::format("({} {} {}){}", comma_, items[index], rest, index < least ? "" : "?"));
  return bracketed("[", items[0] + " " + rest, least == 0, "]");
}

SchemaGrammar::Expression SchemaGrammar::object(const Conjunction& schema, Level level) {
  refuse_any(schema,
             {"patternProperties", "unevaluatedProperties", "dependentRequired", "dependentSchemas", "dependencies"});
  std::vector<std::string> names = schema.names();
  // Gemma's template sorts them, so that is the order which the model knows.
  if (!syntax_.quote.empty())
    std::sort(names.begin(), names.end(), [](const auto& a, const auto& b) { return lower_case(a) < lower_case(b); });
  if (names.empty() && !is_arguments(level)) return free_members(schema);
  refuse_any(schema, {"propertyNames"}, "beside named members");
  return named_members(schema, names, level);
}

/// They come in the schema's order, and no others do.
SchemaGrammar::Expression SchemaGrammar::named_members(const Conjunction& schema, const std::vector<std::string>& names,
                                                       Level level) {
  const std::vector<std::string> listed = schema.required();
  const std::set<std::string> required(listed.begin(), listed.end());
  if (schema.least("minProperties") > std::ssize(required))
    refuse_any(schema, {"minProperties"}, "above the number of required members");
  if (schema.most("maxProperties").value_or(INT64_MAX) < std::ssize(names))
    refuse_any(schema, {"maxProperties"}, "below the number of named members");
  // Any of them may come next, and XGrammar looks through the whole grammar for each.
  constexpr size_t kMaxOptional = 256;
  require(names.size() - required.size() <= kMaxOptional, "{} has more than the limit of {} optional members",
          schema.path(), kMaxOptional);
  const std::string& separator = is_arguments(level) ? syntax_.argument_separator : comma_;
  // The members from here on: `rest` if one has been written, and `first` if none has.
  std::string rest = kNothing;
  std::string first;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    const bool is_required = required.contains(*name);
    const Expression value = rule_for(schema.member(*name), is_arguments(level) ? Level::argument : Level::inner);
    if (!value && is_required) return std::nullopt;
    if (!value) continue;
    const std::string written = writer_.rule("member", member(*name, *value, level));
    const std::string skipped = is_required || first.empty() ? "" : fmt::format(" | {}", first);
    first = writer_.rule("members", fmt::format("{} {}{}", written, rest, skipped));
    rest = writer_.rule("members", fmt::format("({} {}){} {}", separator, written, is_required ? "" : "?", rest));
  }
  if (!is_arguments(level)) return bracketed("{", first, required.empty(), "}");
  return first.empty() ? kNothing : first + (required.empty() ? "?" : "");
}

SchemaGrammar::Expression SchemaGrammar::free_members(const Conjunction& schema) {
  const int64_t least = schema.least("minProperties");
  const std::optional<int64_t> most = schema.most("maxProperties");
  if (least > 1) refuse_any(schema, {"minProperties"}, "above 1, as a key could come twice");
  if (!syntax_.quote.empty()) refuse_any(schema, {"propertyNames"}, "in this model's calls");
  const Expression key = syntax_.quote.empty() ? rule_for(schema.keys(), Level::inner) : "[a-zA-Z0-9_.-]+";
  const Expression value = rule_for(schema.member(std::nullopt), Level::inner);
  const bool lists_none = !schema.all("properties").empty() && schema.all("additionalProperties").empty() && least == 0;
  if (!key || !value || most == 0 || lists_none)
    return least == 0 ? Expression(bracketed("{", "", true, "}")) : std::nullopt;
  const std::string written = fmt::format("{} {} {}", *key, colon_, *value);
  return bracketed("{", written + " " + after_first(comma_ + " " + written, least, most), least == 0, "}");
}

std::string SchemaGrammar::member(const std::string& name, const std::string& value, Level level) {
  if (is_arguments(level)) return syntax_.argument(name, value);
  return fmt::format("{} {} {}", literal_expression(syntax_.quote.empty() ? io::to_text(name) : name), colon_, value);
}

std::string SchemaGrammar::bracketed(const char* opening, const std::string& content, bool may_be_empty,
                                     const char* closing) const {
  if (content.empty()) return fmt::format(R"("{}{}")", opening, closing);
  return fmt::format(R"("{}" {} ({} {}){} "{}")", opening, space_, content, space_, may_be_empty ? "?" : "", closing);
}

}  // namespace frit::llm
