#include "llm/text/oniguruma.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/utf8.hpp"

namespace frit::llm {
namespace {

constexpr size_t kLongestRegex = 8192;
constexpr int kDeepestGroup = 32;
constexpr uint32_t kMostRepeats = 1024;

constexpr std::string_view kWordMembers = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
/// Outside brackets, Oniguruma also takes Latin-1's superscripts and fractions as word characters.
constexpr std::string_view kLatinNumbers = R"(\xb2\xb3\xb9\xbc-\xbe)";

bool is_script_name(const std::string& name) {
  const std::string probe = fmt::format(R"(\p{{sc:{}}})", name);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(probe.data()), probe.size(), PCRE2_UTF, &error, &offset, nullptr);
  const bool compiles = code != nullptr;
  pcre2_code_free(code);
  return compiles;
}

std::string pcre_property(std::string_view given) {
  static const std::map<std::string_view, std::string_view> categories{{"letter", "L"},
                                                                       {"uppercaseletter", "Lu"},
                                                                       {"lowercaseletter", "Ll"},
                                                                       {"titlecaseletter", "Lt"},
                                                                       {"modifierletter", "Lm"},
                                                                       {"otherletter", "Lo"},
                                                                       {"mark", "M"},
                                                                       {"nonspacingmark", "Mn"},
                                                                       {"number", "N"},
                                                                       {"decimalnumber", "Nd"},
                                                                       {"digit", "Nd"},
                                                                       {"punctuation", "P"},
                                                                       {"symbol", "S"},
                                                                       {"separator", "Z"},
                                                                       {"control", "Cc"},
                                                                       {"cntrl", "Cc"}};
  std::string name = lower_case(given);
  std::erase_if(name, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  require(std::ranges::all_of(name, [](char c) { return c >= 'a' && c <= 'z'; }), "the property '{}' is not supported",
          given);
  if (categories.contains(name)) return std::string(categories.at(name));
  // By itself, a script's name would also take in the punctuation that it shares with other scripts.
  return is_script_name(name) ? "sc:" + name : name;
}

bool is_ascii_word(char32_t code) {
  return (code >= '0' && code <= '9') || (code >= 'A' && code <= 'Z') || (code >= 'a' && code <= 'z');
}

std::string pcre_character(char32_t code) {
  return is_ascii_word(code) ? std::string(1, static_cast<char>(code))
                             : fmt::format(R"(\x{{{:x}}})", static_cast<uint32_t>(code));
}

class RegexTranslator {
 public:
  explicit RegexTranslator(std::string_view regex) : rest_(regex) {}

  std::string whole() {
    std::string result = alternatives({});
    require(rest_.empty(), "a ')' closes no group");
    return result;
  }

 private:
  struct Scope {
    bool ignores_case = false;
    int depth = 0;

    Scope inner() const {
      require(depth < kDeepestGroup, "groups nest deeper than the limit of {}", kDeepestGroup);
      return {ignores_case, depth + 1};
    }
  };

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t take_character() {
    const io::Character character = io::first_character(rest_);
    require(character.length > 0, "it ends too soon");
    rest_.remove_prefix(character.length);
    return character.code;
  }

  std::optional<uint32_t> take_number(int base, size_t most_digits = std::string_view::npos) {
    const std::string_view digits = rest_.substr(0, most_digits);
    uint32_t number = UINT32_MAX;  // It stays so if the digits overflow.
    const size_t length =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ptr - rest_.data();
    rest_.remove_prefix(length);
    return length > 0 ? std::optional(number) : std::nullopt;
  }

  std::string alternatives(Scope scope) {
    std::string result;
    while (true) {
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') result += repeated(atom(scope));
      if (scope.depth > 0) result += "(?C)";
      if (!take("|")) return result;
      result += '|';
    }
  }

  struct Repeat {
    std::string text;
    uint32_t least = 0;
  };

  /// A brace that starts no interval is an ordinary character. An interval is never possessive, nor is {n} lazy.
  std::optional<Repeat> take_repeat() {
    if (rest_.find_first_of("?*+") == 0) {
      Repeat repeat{{static_cast<char>(take_character())}};
      if (rest_.find_first_of("?+") == 0) repeat.text += static_cast<char>(take_character());
      return repeat;
    }
    const std::string_view before = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<uint32_t> least = take_number(10);
    const bool is_range = take(",");
    const std::optional<uint32_t> most = is_range ? take_number(10) : least;
    if (!(least || most) || !take("}")) {
      rest_ = before;
      return std::nullopt;
    }
    require(std::max(least, most) <= kMostRepeats, "a count is above the limit of {}", kMostRepeats);
    return Repeat{fmt::format("{{{},{}}}{}", least.value_or(0), most ? std::to_string(*most) : "",
                              is_range && take("?") ? "?" : ""),
                  least.value_or(0)};
  }

  std::string repeated(std::string item) {
    for (int count = 0; const std::optional<Repeat> repeat = take_repeat(); ++count) {
      if (count > 0) item = fmt::format("(?:{})", item);
      // A run that falls short reaches no callout after it, so a long one is paid for first.
      if (repeat->least >= kBytesPerStep) item.insert(0, fmt::format("(?C{})", repeat->least / kBytesPerStep));
      item += repeat->text + "(?C)";
    }
    return item;
  }

  std::string atom(Scope scope) {
    require(!take_repeat(), "a quantifier has nothing to repeat");
    if (take("(")) return group(scope.inner());
    if (take("[")) return brackets(scope.inner());
    for (const char* same : {".", "^", "$", R"(\A)", R"(\G)", R"(\z)", R"(\Z)"}) {
      if (take(same)) return same;
    }
    std::string word = fmt::format("[{}{}]", kWordMembers, kLatinNumbers);
    if (take(R"(\w)")) return word;
    if (take(R"(\W)")) return "[^" + word.substr(1);
    if (take(R"(\b)")) return fmt::format("(?(?<={0})(?!{0})|(?={0}))", word);
    if (take(R"(\B)")) return fmt::format("(?(?<={0})(?={0})|(?!{0}))", word);
    if (const std::optional<std::string> members = take_class(scope)) return fmt::format("[{}]", *members);
    for (const char* pair : {"ss", "st", "ff", "fi", "fl"}) {  // In Oniguruma they would match ß and ligatures.
      require(!scope.ignores_case || lower_case(rest_.substr(0, 2)) != pair, "'{}' is not supported under (?i)", pair);
    }
    return pcre_character(literal(scope));
  }

  std::string group(Scope scope) {
    std::string opening = "(?:";
    const std::string_view start = rest_;
    if (take("?=") || take("?!") || take("?<=") || take("?<!") || take("?>")) {
      opening = fmt::format("({}", start.substr(0, start.size() - rest_.size()));
    } else if (take("?<")) {  // Nothing may refer to its name.
      while (!take(">")) take_character();
    } else if (take("?")) {
      opening = options(scope);
      // Options by themselves reach to the end of their group, and take its later alternatives with them.
      if (take(")")) return opening + alternatives(scope) + ")";
      require(take(":"), "the group '({}' is not supported", start.substr(0, start.size() - rest_.size() + 1));
    }
    opening += alternatives(scope);
    require(take(")"), "a group is not closed");
    return opening + ")";
  }

  std::string options(Scope& scope) {
    std::string opening = "(?";
    while (rest_.find_first_of("im-") == 0) {
      const auto option = static_cast<char>(take_character());
      if (option == 'i') scope.ignores_case = !contains(opening, "-");
      opening += option == 'm' ? 's' : option;
    }
    return opening + ":";
  }

  /// PCRE2 has neither nested brackets nor intersections, so those become lookaheads.
  std::string brackets(Scope scope) {
    const bool is_negated = take("^");
    std::string members = take("]") ? R"(\])" : "";
    std::string nested;
    std::string conditions;
    const auto take_union = [&] {
      if (!members.empty()) nested += fmt::format("|[{}]", std::exchange(members, ""));
      require(!nested.empty(), "a set of characters is empty");
      return fmt::format("(?>{})", std::exchange(nested, "").substr(1));
    };
    while (!take("]")) {
      require(!rest_.starts_with("[:"), "POSIX brackets such as [:alpha:] are not supported");
      if (take("&&")) {
        conditions += fmt::format("(?={})", take_union());
      } else if (take("[")) {
        nested += "|" + brackets(scope.inner());
      } else if (take(R"(\W)")) {
        nested += fmt::format("|[^{}]", kWordMembers);
      } else {
        members += bracket_member(scope);
      }
    }
    if (nested.empty() && conditions.empty()) return fmt::format("[{}{}]", is_negated ? "^" : "", members);
    conditions += take_union();
    return is_negated ? fmt::format("(?:(?!{})(?s:.))", conditions) : fmt::format("(?:{})", conditions);
  }

  std::string bracket_member(Scope scope) {
    if (take(R"(\w)")) return std::string(kWordMembers);
    if (std::optional<std::string> members = take_class(scope)) return std::move(*members);
    std::string first = pcre_character(literal(scope));
    if (rest_.starts_with("-]") || rest_.starts_with("-&&") || !take("-")) return first;
    require(!rest_.starts_with("["), "a range ends in '['");
    return first + "-" + pcre_character(literal(scope));
  }

  /// An escape for many characters, as it is written between brackets.
  std::optional<std::string> take_class(Scope scope) {
    // PCRE2's own \s takes in U+180E, which Unicode no longer counts as white space.
    for (const auto& [escape, members] : {std::pair{R"(\s)", R"(\p{White_Space})"},
                                          {R"(\S)", R"(\P{White_Space})"},
                                          {R"(\d)", R"(\p{Nd})"},
                                          {R"(\D)", R"(\P{Nd})"},
                                          {R"(\h)", "0-9A-Fa-f"}}) {
      if (take(escape)) return members;
    }
    const bool is_capital = rest_.starts_with(R"(\P)");
    if (!take(R"(\p{)") && !take(R"(\P{)")) return std::nullopt;
    require(!scope.ignores_case, R"(\p is not supported under (?i))");
    const bool is_negated = take("^") != is_capital;
    std::string name;
    while (!take("}")) io::append_character(name, take_character());
    return fmt::format(R"(\{}{{{}}})", is_negated ? 'P' : 'p', pcre_property(name));
  }

  char32_t literal(Scope scope) {
    const char32_t code = take("\\") ? escaped() : take_character();
    const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
    const bool has_case = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
    require(!scope.ignores_case || !has_case || code < 0x80, "letters beyond ASCII are not supported under (?i)");
    return code;
  }

  char32_t escaped() {
    const char32_t code = take_character();
    if (!is_ascii_word(code)) return code;
    const auto letter = static_cast<char>(code);
    if (const size_t at = std::string_view("tnrfvae").find(letter); at != std::string_view::npos)
      return static_cast<char32_t>("\t\n\r\f\v\a\x1b"[at]);
    require(letter == 'x' || letter == 'u', R"(the escape \{} is not supported)", letter);
    const bool has_braces = letter == 'x' && take("{");
    const bool is_byte = letter == 'x' && !has_braces;
    const std::optional<uint32_t> number = take_number(16, has_braces ? 8 : is_byte ? 2 : 4);
    require(number && number < (is_byte ? 0x80U : 0x110000U) && (!has_braces || take("}")),
            R"(an escape \{} does not give a character)", letter);
    return *number;
  }

  std::string_view rest_;
};

}  // namespace

std::string oniguruma_to_pcre(std::string_view regex) {
  require(regex.size() <= kLongestRegex, "it is longer than the limit of {} bytes", kLongestRegex);
  io::require_utf8(regex);
  return RegexTranslator(regex).whole();
}

}  // namespace frit::llm
