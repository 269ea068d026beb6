// The methods of Python's strings.
#include <utf8proc.h>

#include <algorithm>

#include "io/utf8.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/formatting.hpp"
#include "llm/text/jinja/operators.hpp"

namespace frit::llm::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }
bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }
bool is_cased(char32_t code) { return is_upper(code) || is_lower(code) || category_of(code) == UTF8PROC_CATEGORY_LT; }
bool is_letter(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LO;
}
bool is_numeric(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_ND && category_of(code) <= UTF8PROC_CATEGORY_NO;
}
bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }
bool is_ascii(char32_t code) { return code < 0x80; }
bool is_printable(char32_t code) {
  return code == ' ' || (category_of(code) != UTF8PROC_CATEGORY_CN && category_of(code) < UTF8PROC_CATEGORY_ZS);
}
bool starts_identifier(char32_t code) {
  return code == '_' || is_letter(code) || category_of(code) == UTF8PROC_CATEGORY_NL;
}
bool continues_identifier(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return starts_identifier(code) || is_decimal(code) || category == UTF8PROC_CATEGORY_MN ||
         category == UTF8PROC_CATEGORY_MC || category == UTF8PROC_CATEGORY_PC;
}

int64_t count_characters(const Value& text, bool (*has)(char32_t)) {
  int64_t count = 0;
  text.as_text().for_each_character([&](char32_t code, std::string_view) { count += has(code) ? 1 : 0; });
  return count;
}

template <bool (*Has)(char32_t)>
Value has_only(Self text, Given /*none*/) {
  return (text.truth() || Has == is_ascii || Has == is_printable) && count_characters(text, Has) == text.length();
}

template <bool (*Has)(char32_t)>
Value has_case(Self text, Given /*none*/) {
  const int64_t cased = count_characters(text, is_cased);
  return cased > 0 && count_characters(text, Has) == cased;
}

Value is_identifier(Self text, Given given) {
  return has_only<continues_identifier>(text, given).truth() &&
         starts_identifier(io::first_character(text.as_text().view()).code);
}

Value is_title(Self text, Given /*none*/) {
  bool is_in_word = false;
  bool fits = count_characters(text, is_cased) > 0;
  text.as_text().for_each_character([&](char32_t code, std::string_view) {
    fits = fits && (!is_cased(code) || is_lower(code) == is_in_word);
    is_in_word = is_cased(code);
  });
  return fits;
}

enum class Case : uint8_t { lower, upper, title, swapped, folded };

/// A letter such as "ß" has no capital, and is spelled out as it is when folded.
std::string in_case(char32_t code, Case wanted) {
  if ((wanted == Case::lower || wanted == Case::folded) && code == U'İ') return "i\u0307";
  std::array<int32_t, 4> parts{};
  ptrdiff_t count =
      utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
  if (wanted != Case::folded && (wanted == Case::lower || !is_lower(code) || count < 2)) {
    parts[0] = static_cast<int32_t>(code);
    count = 1;
  }
  std::string text;
  for (ptrdiff_t i = 0; i < count; ++i) {
    const auto change = wanted == Case::upper             ? utf8proc_toupper
                        : wanted == Case::title && i == 0 ? utf8proc_totitle
                                                          : utf8proc_tolower;
    io::append_character(text, wanted == Case::folded ? parts[i] : change(parts[i]));
  }
  return text;
}

/// The case of the first character, of the first letter of each later word, and of the rest.
template <Case kFirst, Case kWordStart, Case kRest>
Value recased(Self self, Given /*none*/) {
  const std::string_view all = self.as_text().view();
  bool is_in_word = false;
  return self.as_text().translated([&](char32_t code, std::string_view bytes) {
    const size_t at = bytes.data() - all.data();
    Case wanted = std::array{kFirst, kWordStart, kRest}[at == 0 ? 0 : is_in_word ? 2 : 1];
    const bool stays = wanted == Case::swapped && !is_lower(code) && !is_upper(code);
    if (wanted == Case::swapped) wanted = is_lower(code) ? Case::upper : Case::lower;
    const bool is_final_sigma =
        code == U'Σ' && is_in_word && !is_cased(io::first_character(all.substr(at + bytes.size())).code);
    is_in_word = is_cased(code);
    if (stays) return std::string(bytes);
    return is_final_sigma && wanted == Case::lower ? "ς" : in_case(code, wanted);
  });
}

template <bool kStart, bool kEnd>
Value strip(Self self, Given given) {
  const Value chosen = given.take("chars", None());
  std::string_view rest = self.as_text().view();
  const auto goes = [&](io::Character character, size_t at) {
    Sandbox::spend();
    if (chosen.is<None>()) return is_space(character.code);
    return chosen.as_text().find(self.as_text().part(rest.substr(at, character.length))) != kNowhere;
  };
  while (kStart && !rest.empty() && goes(io::first_character(rest), 0))
    rest.remove_prefix(io::first_character(rest).length);
  for (io::Character last;
       kEnd && (last = io::last_character(rest)).length > 0 && goes(last, rest.size() - last.length);)
    rest.remove_suffix(last.length);
  return self.as_text().part(rest);
}

/// Where the first or the last run of white space lies. It is empty if there is none.
std::string_view find_spaces(const Text& text, bool is_last) {
  std::string_view rest = text.view();
  const auto skip = [&](bool spaces) {
    for (io::Character next; (next = (is_last ? io::last_character : io::first_character)(rest)).length > 0;) {
      if (is_space(next.code) != spaces) break;
      Sandbox::spend();
      rest = rest.substr(is_last ? 0 : next.length, rest.size() - next.length);
    }
  };
  skip(false);
  const std::string_view with_run = rest;
  skip(true);
  return with_run.substr(is_last ? rest.size() : 0, with_run.size() - rest.size());
}

Values split_text(Text rest, const Value& separator, int64_t most_cuts, bool from_end) {
  const bool by_spaces = separator.is<None>();
  require(by_spaces || !separator.as_text().empty(), "the separator is empty");
  if (by_spaces) rest = call_method(rest, from_end ? "rstrip" : "lstrip").as_text();
  Values parts;
  for (int64_t cuts = 0; cuts != most_cuts; ++cuts) {
    const std::string_view spaces = by_spaces ? find_spaces(rest, from_end) : "";
    const size_t size = by_spaces ? spaces.size() : separator.text()->size();
    const size_t at = by_spaces  ? spaces.data() - rest.view().data()
                      : from_end ? rest.find_last(*separator.text())
                                 : rest.find(*separator.text());
    if (size == 0 || at == kNowhere) break;
    parts.push_back(from_end ? rest.part(at + size) : rest.part(0, at));
    rest = from_end ? rest.part(0, at) : rest.part(at + size);
  }
  if (!by_spaces || !rest.empty()) parts.push_back(rest);
  if (from_end) std::ranges::reverse(parts);
  return parts;
}

template <bool kFromEnd>
Value split(Self self, Given given) {
  const Value separator = given.take("sep", None());
  return split_text(self.as_text(), separator, given.take("maxsplit", -1).as_integer(), kFromEnd);
}

template <bool kFromEnd>
Value partition(Self self, Given given) {
  const Text separator = given.take("sep").as_text();
  const Text& text = self.as_text();
  const Values parts = split_text(text, separator, 1, kFromEnd);
  if (parts.size() == 1) return {kFromEnd ? Values{"", "", text} : Values{text, "", ""}, ListKind::tuple};
  return {{parts[0], text.part(parts[0].text()->size(), separator.size()), parts[1]}, ListKind::tuple};
}

Value split_lines(Self self, Given given) {
  const bool keeps_ends = given.take("keepends", false).truth();
  const Text& text = self.as_text();
  Values lines;
  size_t first = 0;
  text.for_each_character([&](char32_t code, std::string_view bytes) {
    const size_t at = bytes.data() - text.view().data();
    if (at < first || std::u32string_view(U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029").find(code) == kNowhere) return;
    const size_t end = at + (text.view().substr(at).starts_with("\r\n") ? 2 : bytes.size());
    lines.push_back(text.part(first, (keeps_ends ? end : at) - first));
    first = end;
  });
  if (first < text.size()) lines.push_back(text.part(first));
  return lines;
}

/// The parts between the first `count` places where `wanted` is. An empty one is before and after every character.
Values cut_at(const Text& text, const Text& wanted, int64_t count) {
  if (!wanted.empty()) return split_text(text, wanted, count, false);
  Values parts{text.part(0, 0)};
  Text rest = text;
  for (; std::ssize(parts) != count && count != 0 && !rest.empty(); rest = rest.part(rest.offset_of(1)))
    parts.push_back(rest.part(0, rest.offset_of(1)));
  if (count == 0) parts.clear();
  parts.push_back(rest);
  return parts;
}

Value replace(Self self, Given given) {
  const Text old = given.take("old").as_text();
  const Text fresh = given.take("new").as_text();
  return join(fresh, cut_at(self.as_text(), old, given.take("count", -1).as_integer()));
}

/// The part between the optional arguments `start` and `end`. There is none if it would start after it ends.
std::optional<Text> searched_part(const Value& self, Arguments& given) {
  const Value start = given.take("start", None());
  const Value end = given.take("end", None());
  if (start.is<None>() && end.is<None>()) return self.as_text();
  const int64_t first = start.is<None>() ? 0 : start.as_integer();
  const int64_t skipped = first >= 0 ? first : std::max<int64_t>(0, first + self.length());
  if (skipped > slice(self, None(), end, None()).length()) return std::nullopt;
  return slice(self, start, end, None()).as_text();
}

template <bool kFromEnd, bool kMustFind>
Value find(Self self, Given given) {
  const Text wanted = given.take("sub").as_text();
  const std::optional<Text> part = searched_part(self, given);
  const size_t at = !part ? kNowhere : kFromEnd ? part->find_last(wanted) : part->find(wanted);
  require(!kMustFind || at != kNowhere, "the substring is not found");
  return at == kNowhere ? -1 : self.as_text().part(0, part->view().data() - self.as_text().view().data() + at).length();
}

Value count(Self self, Given given) {
  const Text wanted = given.take("sub").as_text();
  const std::optional<Text> part = searched_part(self, given);
  return part ? std::ssize(cut_at(*part, wanted, -1)) - 1 : 0;
}

bool has_affix(const Text& text, const Text& affix, bool at_end) {
  Sandbox::spend_on_bytes(affix.size());
  return at_end ? text.view().ends_with(affix.view()) : text.view().starts_with(affix.view());
}

template <bool kAtEnd>
Value has_any_affix(Self self, Given given) {
  const Value wanted = given.take("affix");
  const std::optional<Text> part = searched_part(self, given);
  const Values choices = wanted.list() != nullptr ? wanted.list()->items : Values{wanted};
  return part && std::ranges::any_of(choices, [&](Self each) { return has_affix(*part, each.as_text(), kAtEnd); });
}

template <bool kAtEnd>
Value remove_affix(Self self, Given given) {
  const Text& text = self.as_text();
  const Text affix = given.take("affix").as_text();
  return has_affix(text, affix, kAtEnd) ? text.part(kAtEnd ? 0 : affix.size(), text.size() - affix.size()) : text;
}

/// So many halves of the padding go on the left.
template <int kHalves>
Value padded(Self self, Given given) {
  const int64_t width = std::max(given.take("width").as_integer(), self.length());
  const Value fill = given.take("fillchar", " ").as_text();
  require(fill.length() == 1, "the fill is {} characters, expected one", fill.length());
  const int64_t margin = width - self.length();
  const int64_t left = kHalves == 1 ? margin / 2 + (margin & width & 1) : kHalves / 2 * margin;
  const auto filling = [&](int64_t count) { return binary(Operator::multiply, fill, count).as_text(); };
  return filling(left) + self.as_text() + filling(margin - left);
}

Value zero_filled(Self self, Given given) {
  const Text& text = self.as_text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(given.take("width").as_integer(), 0);
  return text.part(0, sign) + call_method(text.part(sign), "rjust", {width - sign, "0"}).as_text();
}

Value expand_tabs(Self self, Given given) {
  const int64_t size = given.take("tabsize", 8).as_integer();
  Text result;
  int64_t column = 0;
  self.as_text().for_each_character([&](char32_t code, std::string_view bytes) {
    const int64_t width = code != '\t' ? 1 : size > 0 ? size - column % size : 0;
    result += code == '\t' ? binary(Operator::multiply, " ", width).as_text() : self.as_text().part(bytes);
    column = code == '\n' || code == '\r' ? 0 : column + width;
  });
  return result;
}

/// The table gives a code a string, another code, or none to drop it.
Value translate(Self self, Given given) {
  const Value table = given.take("table");
  Text result;
  self.as_text().for_each_character([&](char32_t code, std::string_view bytes) {
    const Value* found = table.as_dict().find(int64_t{code});
    if (found == nullptr) {
      result += self.as_text().part(bytes);
    } else if (found->is_integer()) {
      const int64_t other = found->as_integer();
      require(other >= 0 && other <= INT32_MAX && utf8proc_codepoint_valid(static_cast<int32_t>(other)),
              "{} is no character's code", other);
      std::string character;
      io::append_character(character, static_cast<char32_t>(other));
      result.append(character, Origin::message);
    } else if (!found->is<None>()) {
      result += found->as_text();
    }
  });
  return result;
}

Value format_map(Self self, Given given) {
  const Value mapping = given.take("mapping");
  Arguments arguments;
  arguments.named = mapping.as_dict();
  return brace_format(self, arguments);
}

}  // namespace

bool is_space(char32_t code) {
  const bool is_separator = category_of(code) >= UTF8PROC_CATEGORY_ZS && category_of(code) <= UTF8PROC_CATEGORY_ZP;
  return is_separator || (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= 0x1F) || code == 0x85;
}

bool is_decimal(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

bool is_word_character(char32_t code) { return code == '_' || is_alphanumeric(code); }

Text join(const Text& separator, const Values& items) {
  Sandbox::spend(items.size());
  Text text;
  for (const Value& each : items) (text += &each != items.data() ? separator : Text()) += each.as_text();
  return text;
}

Builtin find_string_method(std::string_view name) {
  static const Builtins methods{
      {"capitalize", recased<Case::title, Case::lower, Case::lower>},
      {"casefold", recased<Case::folded, Case::folded, Case::folded>},
      {"center", padded<1>},
      {"count", count},
      {"endswith", has_any_affix<true>},
      {"expandtabs", expand_tabs},
      {"find", find<false, false>},
      {"format", brace_format},
      {"format_map", format_map},
      {"index", find<false, true>},
      {"isalnum", has_only<is_alphanumeric>},
      {"isalpha", has_only<is_letter>},
      {"isascii", has_only<is_ascii>},
      {"isdecimal", has_only<is_decimal>},
      {"isdigit", has_only<is_decimal>},
      {"isidentifier", is_identifier},
      {"islower", has_case<is_lower>},
      {"isnumeric", has_only<is_numeric>},
      {"isprintable", has_only<is_printable>},
      {"isspace", has_only<is_space>},
      {"istitle", is_title},
      {"isupper", has_case<is_upper>},
      {"join",
       [](Self self, Given given) -> Value { return join(self.as_text(), given.take("iterable").items()->items); }},
      {"ljust", padded<0>},
      {"lower", recased<Case::lower, Case::lower, Case::lower>},
      {"lstrip", strip<true, false>},
      {"partition", partition<false>},
      {"removeprefix", remove_affix<false>},
      {"removesuffix", remove_affix<true>},
      {"replace", replace},
      {"rfind", find<true, false>},
      {"rindex", find<true, true>},
      {"rjust", padded<2>},
      {"rpartition", partition<true>},
      {"rsplit", split<true>},
      {"rstrip", strip<false, true>},
      {"split", split<false>},
      {"splitlines", split_lines},
      {"startswith", has_any_affix<false>},
      {"strip", strip<true, true>},
      {"swapcase", recased<Case::swapped, Case::swapped, Case::swapped>},
      {"title", recased<Case::title, Case::title, Case::lower>},
      {"translate", translate},
      {"upper", recased<Case::upper, Case::upper, Case::upper>},
      {"zfill", zero_filled},
  };
  return find_in(methods, name);
}

Value call_method(const Text& text, std::string_view name, Values positional) {
  Arguments arguments;
  arguments.positional = std::move(positional);
  return apply(find_string_method(name), text, std::move(arguments));
}

}  // namespace frit::llm::jinja
