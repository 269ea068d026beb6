// The filters for strings and numbers.
#include <charconv>
#include <cmath>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/formatting.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

Value with_default(Self self, Given given) {
  const Value usual = given.take("default_value", "");
  const bool replaces_false = given.take("boolean", false).truth();
  return self.is<Undefined>() || (replaces_false && !self.truth()) ? usual : self;
}

/// None unless the whole text, but for white space, is such a number. `how` is an integer's base.
template <class T>
std::optional<T> parsed(const Text& text, auto... how) {
  const Value stripped = call_method(text, "strip");
  std::string_view digits = stripped.text()->view();
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Sandbox::spend(digits.size());
  T number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, how...);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> real_from(const Value& value) {
  if (value.is<Text>()) return parsed<double>(*value.text());
  return value.is_number() || value.is<Undefined>() ? std::optional(value.as_real()) : std::nullopt;
}

Value to_float(Self self, Given given) {
  const Value usual = given.take("default", 0.0);
  const std::optional<double> number = real_from(self);
  return number ? *number : usual;
}

Value to_int(Self self, Given given) {
  constexpr int64_t kLargestBase = 36;
  const Value usual = given.take("default", 0);
  const int64_t base = given.take("base", 10).as_integer();
  require(base >= 2 && base <= kLargestBase, "the base is {}, expected 2 to {}", base, kLargestBase);
  if (self.is_integer()) return self.as_integer();
  if (const auto exact = self.is<Text>() ? parsed<int64_t>(*self.text(), static_cast<int>(base)) : std::nullopt)
    return *exact;
  const std::optional<double> number = real_from(self);
  return number && std::isfinite(*number) ? truncated(*number) : usual;
}

Value rounded(Self self, Given given) {
  constexpr int64_t kMostDigits = 300;
  const int64_t digits = given.take("precision", 0).as_integer();
  const Value method = given.take("method", "common");
  require(digits >= -kMostDigits && digits <= kMostDigits, "the precision is {}, above the limit of {}", digits,
          kMostDigits);
  const double scale = std::pow(10.0, digits);
  if (method == "ceil" || method == "floor")
    return (method == "ceil" ? std::ceil(self.as_real() * scale) : std::floor(self.as_real() * scale)) / scale + 0.0;
  require(method == "common", "the method of rounding is not 'common', 'ceil' or 'floor'");
  if (self.is_integer() && digits >= 0) return self.as_integer();
  // Decimal digits are rounded exactly, as Python does.
  const double unit = std::pow(10.0, -digits);
  const double result = digits < 0 ? std::nearbyint(self.as_real() / unit) * unit
                                   : parsed<double>(fmt::format("{:.{}f}", self.as_real(), digits)).value_or(NAN);
  return self.is_integer() ? truncated(result) : Value(result);
}

Value file_size(Self self, Given given) {
  const bool is_binary = given.take("binary", false).truth();
  const std::optional<double> bytes = real_from(self);
  if (!bytes || *bytes == -HUGE_VAL) self.fail_to_be("a number of bytes");
  const double base = is_binary ? 1024 : 1000;
  if (*bytes == 1) return "1 Byte";
  if (*bytes < base) return Text(fmt::format("{:.0f} Bytes", std::trunc(*bytes) + 0.0));
  std::string_view prefixes = is_binary ? "KMGTPEZY" : "kMGTPEZY";
  long double next_unit = base * base;  // A double cannot hold 10^24 exactly.
  for (; prefixes.size() > 1 && !(*bytes < next_unit); next_unit *= base) prefixes.remove_prefix(1);
  const double count = std::isnan(*bytes) ? NAN : base * *bytes / static_cast<double>(next_unit);
  return Text(fmt::format("{:.1f} {}{}", count, prefixes[0], is_binary ? "iB" : "B"));
}

Value indent(Self self, Given given) {
  const Value width = given.take("width", 4);
  const Text margin = (width.is<Text>() ? width : binary(Operator::multiply, " ", width)).as_text();
  const bool indents_first = given.take("first", false).truth();
  const bool indents_blank = given.take("blank", false).truth();
  Values lines = call_method(self.as_text() + "\n", "splitlines").list()->items;
  for (Value& line : lines) {
    if (&line == lines.data() ? indents_first : indents_blank || line.truth()) line = margin + *line.text();
  }
  return join("\n", lines);
}

/// Unlike the method, it starts a word only after white space, a hyphen or an opening bracket.
Value title(Self self, Given /*none*/) {
  const Text text = str(self);
  Text result;
  size_t first = 0;
  const auto add_word = [&](size_t end) {
    const Text word = text.part(first, end - first);
    result += call_method(word.part(0, word.offset_of(1)), "upper").as_text();
    result += call_method(word.part(word.offset_of(1)), "lower").as_text();
    first = end;
  };
  text.for_each_character([&](char32_t code, std::string_view bytes) {
    if (is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string_view::npos)
      add_word(bytes.data() + bytes.size() - text.view().data());
  });
  add_word(text.size());
  return result;
}

Value count_words(Self self, Given /*none*/) {
  int64_t words = 0;
  bool is_in_word = false;
  str(self).for_each_character([&](char32_t code, std::string_view) {
    const bool was_in_word = std::exchange(is_in_word, is_word_character(code));
    words += is_in_word && !was_in_word ? 1 : 0;
  });
  return words;
}

Value truncate(Self self, Given given) {
  const int64_t most = given.take("length", 255).as_integer();
  const bool cuts_words = given.take("killwords", false).truth();
  const Text ending = given.take("end", "...").as_text();
  const int64_t leeway = given.take("leeway", 5).as_integer();
  require(most >= ending.length() && leeway >= 0, "the length or the leeway of truncate is too small");
  if (self.length() - most <= leeway) return self;
  const Text kept = self.as_text().part(0, self.as_text().offset_of(most - ending.length()));
  return kept.part(0, cuts_words ? kept.size() : kept.find_last(" ")) + ending;
}

Value replace_text(Self self, Given given) {
  const Text old = str(given.take("old"));
  const Text fresh = str(given.take("new"));
  const Value count = given.take("count", None());
  return call_method(str(self), "replace", {old, fresh, count.is<None>() ? -1 : count});
}

Value format(Self self, Given given) {
  if (!given.named.entries.empty()) return percent_format(str(self), given.take_named_rest());
  return percent_format(str(self), {given.take_rest(), ListKind::tuple});
}

Value escape(Self self, Given /*none*/) { return escaped(str(self)); }

Value only_attribute(Self self, Given given) {
  const Text name = given.take("name").as_text();
  return self.dict() != nullptr && find_method(self, name.view()) == nullptr ? Undefined{name} : attribute(self, name);
}

}  // namespace

Builtin find_filter(std::string_view name) {
  static const Builtins filters{
      {"abs", [](Self x, Given) { return binary(Operator::multiply, x, std::signbit(x.as_real()) ? -1 : 1); }},
      {"attr", only_attribute},
      {"capitalize", [](Self x, Given) { return call_method(str(x), "capitalize"); }},
      {"center", [](Self x, Given given) { return call_method(str(x), "center", {given.take("width", 80)}); }},
      {"d", with_default},
      {"default", with_default},
      {"e", escape},
      {"escape", escape},
      {"filesizeformat", file_size},
      {"float", to_float},
      {"forceescape", [](Self x, Given) -> Value { return escaped(marked(str(x), false)); }},
      {"format", format},
      {"indent", indent},
      {"int", to_int},
      {"lower", [](Self x, Given) { return call_method(str(x), "lower"); }},
      {"pprint", pretty_print},
      {"replace", replace_text},
      {"round", rounded},
      {"safe", [](Self x, Given) -> Value { return marked(str(x), true); }},
      {"string", [](Self x, Given) -> Value { return str(x); }},
      {"title", title},
      {"tojson", to_json},
      {"trim", [](Self x, Given given) { return call_method(str(x), "strip", {given.take("chars", None())}); }},
      {"truncate", truncate},
      {"upper", [](Self x, Given) { return call_method(str(x), "upper"); }},
      {"wordcount", count_words},
      {"wordwrap", word_wrap},
  };
  if (const Builtin found = find_in(filters, name)) return found;
  if (const Builtin found = find_list_filter(name)) return found;
  return find_web_filter(name);
}

Value apply_filter(std::string_view name, const Value& self, Arguments arguments) {
  const Builtin filter = find_filter(name);
  require(filter != nullptr, "there is no filter called '{}'", name);
  return apply(filter, self, std::move(arguments));
}

}  // namespace frit::llm::jinja
