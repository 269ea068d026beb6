#include "llm/text/jinja/formatting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// {fmt} shares Python's language of specifications. Three digits are enough for any width, and keep the result small.
/// `origin` is that of the specification, which may choose the character to fill with.
Text formatted(const Value& value, std::string_view spec, Origin origin) {
  if (spec.empty()) return str(value);
  const bool is_small =
      std::search_n(spec.begin(), spec.end(), 4, true, [](char c, bool) { return is_digit(c); }) == spec.end();
  const bool is_plain = std::ranges::all_of(spec, [](char c) { return c >= ' ' && c <= '~' && c != '{' && c != '}'; });
  require(is_small && is_plain, "the format '{}' is not supported", spec);
  Sandbox::spend(spec.size() * spec.size() * 8);
  const std::string field = fmt::format("{{:{}}}", spec);
  try {
    if (value.is_integer() && !contains("eEfFgG", spec.substr(spec.size() - 1)) && spec.back() != 'c')
      return {fmt::format(fmt::runtime(field), value.as_integer()), origin};
    if (value.is_number()) return {fmt::format(fmt::runtime(field), value.as_real()), origin};
    // A stand-in shows where the text's characters go.
    const Text& text = value.as_text();
    const std::string shape = fmt::format(fmt::runtime(field), std::string(text.length(), '\1'));
    const size_t before = std::min(shape.find('\1'), shape.size());
    const int64_t kept = std::ranges::count(shape, '\1');
    return Text(shape.substr(0, before), origin) + text.part(0, text.offset_of(kept)) +
           Text(shape.substr(before + kept), origin);
  } catch (const fmt::format_error&) {
    fail(ErrorKind::value, "the format '{}' does not suit {}", spec, value.type_name());
  }
}

/// `options` are the flags, the width and the precision.
Text percent_field(const Value& value, std::string_view options, char type, Origin origin) {
  const std::string_view flags = options.substr(0, options.find_first_not_of("-+ 0#"));
  const std::string_view sizes = options.substr(flags.size());
  const char* align = contains(flags, "-") ? "<" : "";
  if (type == 's' || type == 'r')
    return formatted(type == 's' ? str(value) : repr(value), fmt::format("{}{}", *align != 0 ? "<" : ">", sizes),
                     origin);
  require(contains("diouxXeEfFgG", {&type, 1}), "a format has an unknown type");
  const bool is_decimal = type == 'd' || type == 'i' || type == 'u';
  const std::string spec = fmt::format("{}{}{}{}{}{}", align,
                                       contains(flags, "+")   ? "+"
                                       : contains(flags, " ") ? " "
                                                              : "",
                                       contains(flags, "#") ? "#" : "", contains(flags, "0") && *align == 0 ? "0" : "",
                                       sizes, is_decimal ? 'd' : type);
  if (!value.is_number()) value.fail_to_be("a number");
  return formatted(is_decimal ? truncated(value) : value, spec, origin);
}

/// A field's name is a place, a keyword or nothing, and may go on to attributes.
Value named_by(const Text& name, const Values& values, const Dict& keywords, size_t& next) {
  const std::string_view head = name.view().substr(0, name.view().find('.'));
  const Value* found = keywords.find_name(head);
  size_t place = head.empty() ? next++ : values.size();
  if (std::ranges::all_of(head, is_digit)) std::from_chars(head.data(), head.data() + head.size(), place);
  if (place < values.size()) found = &values[place];
  if (found == nullptr) fail(ErrorKind::value, "a format has no value for '{{{}}}'", name.view());
  return head.size() == name.size() ? *found : follow(*found, name.part(head.size() + 1));
}

}  // namespace

Text percent_format(const Text& pattern, const Value& values) {
  const bool is_tuple = values.list() != nullptr && values.list()->kind == ListKind::tuple;
  const Values listed = is_tuple ? values.list()->items : Values{values};
  const std::string_view bytes = pattern.view();
  Sandbox::spend(bytes.size());
  Text result;
  size_t next = 0;
  size_t done = 0;
  for (size_t at = 0; (at = pattern.find("%", done)) != std::string_view::npos;) {
    result += pattern.part(done, at++ - done);
    const Value* value = nullptr;
    if (const size_t close = bytes.substr(at).starts_with('(') ? bytes.find(')', at) : at; close != at) {
      if (close != std::string_view::npos) value = values.as_dict().find_name(bytes.substr(at + 1, close - at - 1));
      require(value != nullptr, "a format names a key that is not there");
      at = close + 1;
    }
    const size_t type = bytes.find_first_not_of("-+ #.0123456789", at);
    require(type != std::string_view::npos, "a format is cut off");
    done = type + 1;
    if (bytes[type] == '%' && type == at) {
      result += pattern.part(type, 1);
      continue;
    }
    require(value != nullptr || next < listed.size(), "a format has more fields than values");
    result += percent_field(value != nullptr ? *value : listed[next++], bytes.substr(at, type - at), bytes[type],
                            pattern.origin(type));
  }
  const bool may_be_unused =
      values.dict() != nullptr || (values.list() != nullptr && !is_tuple) || values.is<Undefined>();
  require(next == listed.size() || may_be_unused, "a format has fewer fields than values");
  return result + pattern.part(done);
}

Value brace_format(const Value& pattern, Arguments& arguments) {
  const Values values = arguments.take_rest();
  const Dict keywords = arguments.take_named_rest();
  const Text& text = pattern.as_text();
  const std::string_view bytes = text.view();
  Sandbox::spend(bytes.size());
  Text result;
  size_t next = 0;
  size_t done = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", done)) != std::string_view::npos;) {
    const bool is_doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    result += text.part(done, at - done + (is_doubled ? 1 : 0));
    done = is_doubled ? at + 2 : bytes.find('}', at) + 1;
    if (is_doubled) continue;
    require(bytes[at] == '{' && done != 0, "a format has a single brace");
    const std::string_view field = bytes.substr(at + 1, done - at - 2);
    const std::string_view head = field.substr(0, field.find(':'));
    const bool converts = head.ends_with("!r") || head.ends_with("!s");
    Value value = named_by(text.part(head.substr(0, head.size() - (converts ? 2 : 0))), values, keywords, next);
    if (converts) value = head.back() == 'r' ? repr(value) : str(value);
    const std::string_view spec = field.substr(std::min(head.size() + 1, field.size()));
    result += formatted(value, spec, text.origin(spec.data() - bytes.data()));
  }
  return result + text.part(done);
}

}  // namespace frit::llm::jinja
