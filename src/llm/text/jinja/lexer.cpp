#include "llm/text/jinja/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "io/utf8.hpp"
#include "llm/text/jinja/builtins.hpp"

namespace frit::llm::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789_";

/// Any character beyond ASCII but white space counts as a letter.
size_t name_size(std::string_view text) {
  size_t size = 0;
  for (io::Character next; (next = io::first_character(text.substr(size))).length > 0; size += next.length) {
    const char32_t small = next.code | 0x20;
    const bool is_letter = next.length > 1 ? !is_space(next.code) : small >= 'a' && small <= 'z';
    if (!is_letter && !contains(kDigits, text.substr(size, 1))) break;
  }
  return size;
}

/// Reads one of Python's escapes from `rest`, which starts after the backslash. An unknown one keeps its backslash.
std::string read_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"\n";
  constexpr std::array kMeanings{"\a", "\b", "\f", "\n", "\r", "\t", "\v", "\\", "'", "\"", ""};
  const char letter = rest.front();
  require(letter != 'N', "characters cannot be given by name");
  if (const size_t index = kLetters.find(letter); index != std::string_view::npos) {
    rest.remove_prefix(1);
    return kMeanings[index];
  }
  const size_t hex_digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (hex_digits == 0 && (letter < '0' || letter > '7')) return "\\";
  const std::string_view digits = hex_digits > 0 ? rest.substr(1, hex_digits) : rest.substr(0, 3);
  uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, hex_digits > 0 ? 16 : 8).ptr;
  const bool is_character = code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
  require((hex_digits == 0 || end == digits.data() + hex_digits) && is_character, "a string has a faulty escape");
  rest.remove_prefix(end - rest.data());
  std::string character;
  io::append_character(character, code);
  return character;
}

class Lexer {
 public:
  Lexer(const Text& source, int& line) : source_(source), rest_(source.view()), line_(line) {}

  Vector<Lexeme> run() && {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at < rest_.size() - 1 && !contains("{%#", rest_.substr(at + 1, 1))) at = rest_.find('{', at + 1);
      read_data(at < rest_.size() - 1 ? at : rest_.size());
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const size_t size = tag_size(rest_, "raw"); size > 0) {
        read_raw(size);
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Lexeme::Kind::end, 0);
    return std::move(lexemes_);
  }

 private:
  using Kind = Lexeme::Kind;

  std::string_view advance(size_t size) {
    const std::string_view passed = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
    return passed;
  }
  void add(Kind kind, size_t size, const Value& value = {}) {
    lexemes_.push_back({kind, line_, rest_.substr(0, size), value});
    advance(size);
  }
  static std::string_view after_spaces(std::string_view text) {
    for (io::Character next; is_space((next = io::first_character(text)).code);) text.remove_prefix(next.length);
    return text;
  }
  void skip_spaces() { advance(rest_.size() - after_spaces(rest_).size()); }

  /// The tag that follows may take white space from its end: all of it, or what indents a statement or a comment.
  void read_data(size_t size) {
    const std::string_view tag = rest_.substr(size, 3);
    Text data = source_.part(rest_.substr(0, size));
    const size_t line_start = data.view().rfind('\n') + 1;
    const bool starts_line = line_start > 0 || rest_.data() == source_.view().data() || *(rest_.data() - 1) == '\n';
    if (tag.ends_with('-')) {
      data = call_method(data, "rstrip").as_text();
    } else if (!tag.empty() && tag[1] != '{' && !tag.ends_with('+') && starts_line &&
               after_spaces(data.view().substr(line_start)).empty()) {
      data = data.part(0, line_start);
    }
    add(Kind::data, size, data);
  }

  /// After a tag that ended with this sign before its closing characters.
  void trim_after(char sign, bool is_statement) {
    if (sign == '-') skip_spaces();
    if (is_statement && sign != '+' && rest_.starts_with('\n')) advance(1);
  }

  size_t opening_size() const { return rest_.size() > 2 && (rest_[2] == '-' || rest_[2] == '+') ? 3 : 2; }

  void skip_comment() {
    advance(opening_size());
    const size_t end = rest_.find("#}");
    require(end != std::string_view::npos, "a comment is not closed");
    trim_after(advance(end + 2)[end > 0 ? end - 1 : 0], true);
  }

  /// That of a statement at the start of `text` which has only this name. 0 if it is not there.
  static size_t tag_size(std::string_view text, std::string_view name) {
    const auto skip = [](std::string_view& rest, std::string_view wanted) {
      if (!rest.starts_with(wanted)) return false;
      rest.remove_prefix(wanted.size());
      return true;
    };
    std::string_view rest = text;
    if (!skip(rest, "{%-") && !skip(rest, "{%+") && !skip(rest, "{%")) return 0;
    if (!skip(rest = after_spaces(rest), name)) return 0;
    rest = after_spaces(rest);
    return skip(rest, "-%}") || skip(rest, "+%}") || skip(rest, "%}") ? text.size() - rest.size() : 0;
  }

  void read_raw(size_t size) {
    trim_after(advance(size)[size - 3], false);
    size_t end = 0;
    while (end < rest_.size() && (size = tag_size(rest_.substr(end), "endraw")) == 0) ++end;
    require(end < rest_.size(), "'raw' has no 'endraw'");
    read_data(end);
    trim_after(advance(size)[size - 3], true);
  }

  void read_tag() {
    const bool is_statement = rest_[1] == '%';
    const std::string_view closing = is_statement ? "%}" : "}}";
    const size_t opening = opening_size();
    add(Kind::symbol, 2);
    advance(opening - 2);
    for (int open_brackets = 0;;) {
      skip_spaces();
      require(!rest_.empty(), "a tag is not closed with '{}'", closing);
      const char sign = rest_[0] == '-' || (rest_[0] == '+' && is_statement) ? rest_[0] : '\0';
      if (open_brackets <= 0 && rest_.substr(sign != 0 ? 1 : 0).starts_with(closing)) {
        advance(sign != 0 ? 1 : 0);
        add(Kind::symbol, 2);
        return trim_after(sign, is_statement);
      }
      open_brackets += contains("([{", rest_.substr(0, 1)) ? 1 : contains(")]}", rest_.substr(0, 1)) ? -1 : 0;
      read_lexeme();
    }
  }

  void read_lexeme() {
    if (rest_[0] >= '0' && rest_[0] <= '9') return read_number();
    if (rest_[0] == '\'' || rest_[0] == '"') return read_string();
    if (const size_t size = name_size(rest_); size > 0)
      return add(Kind::name, size, source_.part(rest_.substr(0, size)));
    for (const std::string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return add(Kind::symbol, 2);
    }
    require(contains("+-*/%~[](){}<>=.:|,", rest_.substr(0, 1)), "'{}' is not expected", rest_[0]);
    add(Kind::symbol, 1);
  }

  void read_string() {
    std::string text;
    std::string_view inside = rest_.substr(1);
    while (!inside.starts_with(rest_[0])) {
      require(inside.size() > 1, "a string is not closed");
      const char next = inside[0];
      inside.remove_prefix(1);
      text += next == '\\' ? read_escape(inside) : std::string(1, next);
    }
    add(Kind::constant, rest_.size() - inside.size() + 1, Text(text));
  }

  void read_number() {
    const auto has_digit = [&](size_t at) { return at < rest_.size() && rest_[at] >= '0' && rest_[at] <= '9'; };
    const auto has = [&](size_t at, std::string_view any) {
      return at < rest_.size() && contains(any, rest_.substr(at, 1));
    };
    const auto end_of = [&](size_t at, std::string_view any) {
      return std::min(rest_.find_first_not_of(any, at), rest_.size());
    };
    const int base = rest_[0] != '0' ? 10 : has(1, "xX") ? 16 : has(1, "oO") ? 8 : has(1, "bB") ? 2 : 10;
    const size_t first = base == 10 ? 0 : 2;
    const size_t whole = end_of(first, base == 16 ? "0123456789_abcdefABCDEF" : kDigits);
    size_t size = whole;
    // In `rows.0.1` the numbers are indices.
    if (base == 10 && *(rest_.data() - 1) != '.') {
      if (has(size, ".") && has_digit(size + 1)) size = end_of(size + 1, kDigits);
      const size_t exponent = size + (has(size + 1, "+-") ? 2 : 1);
      if (has(size, "eE") && has_digit(exponent)) size = end_of(exponent, kDigits);
    }
    std::string digits(rest_.substr(first, size - first));
    std::erase(digits, '_');
    int64_t integer = 0;
    double real = 0;
    const char* end = digits.data() + digits.size();
    const auto [stop, error] =
        size == whole ? std::from_chars(digits.data(), end, integer, base) : std::from_chars(digits.data(), end, real);
    require(error == std::errc() && stop == end, "a number is faulty or too large");
    add(Kind::constant, size, size == whole ? Value(integer) : real);
  }

  const Text& source_;
  std::string_view rest_;
  int& line_;
  Vector<Lexeme> lexemes_;
};

}  // namespace

Vector<Lexeme> lex(const Text& source, int& line) { return Lexer(source, line).run(); }

}  // namespace frit::llm::jinja
