#include "llm/text/jinja/printing.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "llm/text/jinja/operators.hpp"

namespace frit::llm::jinja {
namespace {

/// The escapes that Python's strings and JSON share. Empty for any other character.
std::string short_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : "";
}

Text python_string(const Text& text) {
  const std::string_view bytes = text.view();
  const char* quote =
      bytes.find('\'') != std::string_view::npos && bytes.find('"') == std::string_view::npos ? "\"" : "'";
  const Text inside = text.translated([&](char32_t code, std::string_view same) {
    if (std::string escape = short_escape(code, *quote); !escape.empty()) return escape;
    const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
    if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) return std::string(same);
    const auto number = static_cast<uint32_t>(code);
    return code < 0x100     ? fmt::format("\\x{:02x}", number)
           : code < 0x10000 ? fmt::format("\\u{:04x}", number)
                            : fmt::format("\\U{:08x}", number);
  });
  return quote + inside + quote;
}

Text python_dict(const Dict& dict) {
  Text text = "{";
  for (const auto& [key, value] : dict.entries) {
    text.append(text.size() > 1 ? ", " : "") += repr(key);
    text.append(": ") += repr(value);
  }
  return text.append("}");
}

class JsonWriter {
 public:
  explicit JsonWriter(Arguments& arguments) : is_ascii_(arguments.take("ensure_ascii", false).truth()) {
    if (const Value indent = arguments.take("indent", None()); !indent.is<None>()) {
      indent_ = (indent.text() != nullptr ? indent : binary(Operator::multiply, " ", indent)).as_text();
      comma_ = ",";
    }
    if (const Value separators = arguments.take("separators", None()); !separators.is<None>()) {
      const auto pair = separators.items();
      require(pair->items.size() == 2, "there are {} separators, expected 2", pair->items.size());
      comma_ = pair->items[0].as_text();
      colon_ = pair->items[1].as_text();
    }
    sorts_keys_ = arguments.take("sort_keys", false).truth();
  }

  void write(const Value& value) {
    const Sandbox::Level level;
    if (value.text() != nullptr) return write_string(*value.text());
    if (const List* list = value.list(); list != nullptr && list->kind <= ListKind::tuple)
      return write_group("[]", list->items, [&](const Value& item) { write(item); });
    if (value.dict() == nullptr) return void(out += scalar(value));
    Values pairs = value.dict()->pairs();
    if (sorts_keys_) std::stable_sort(pairs.begin(), pairs.end());
    write_group("{}", pairs, [&](const Value& pair) {
      const Value& key = pair.list()->items[0];
      write_string(key.text() != nullptr ? *key.text() : scalar(key));
      out += colon_;
      write(pair.list()->items[1]);
    });
  }

  Text out;

 private:
  static Text scalar(const Value& value) {
    if (value.is<None>()) return "null";
    if (value.is<bool>()) return value.truth() ? "true" : "false";
    if (!value.is_number()) value.fail_to_be("what JSON can hold");
    const double number = value.as_real();
    return std::isfinite(number) ? repr(value) : std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  }

  void write_string(const Text& text) {
    out.append("\"") += text.translated([&](char32_t code, std::string_view same) -> std::string {
      if (std::string escape = short_escape(code, '"'); !escape.empty()) return escape;
      if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
      if (code >= ' ' && (code <= '~' || !is_ascii_)) return std::string(same);
      if (code < 0x10000) return fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
      const uint32_t beyond = code - 0x10000;
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (beyond >> 10), 0xDC00 + (beyond & 0x3FF));
    });
    out.append("\"");
  }

  void write_group(std::string_view brackets, const Values& items, const auto& write_item) {
    out.append(brackets.substr(0, 1));
    ++level_;
    for (const Value& item : items) {
      if (&item != items.data()) out += comma_;
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out.append(brackets.substr(1));
  }

  void start_line() {
    if (!indent_) return;
    out.append("\n");
    for (int i = 0; i < level_; ++i) out += *indent_;
  }

  bool is_ascii_;
  bool sorts_keys_ = false;
  std::optional<Text> indent_;
  Text comma_ = ", ";
  Text colon_ = ": ";
  int level_ = 0;
};

}  // namespace

Text str(const Value& value) {
  return value.text() != nullptr ? *value.text() : value.is<Undefined>() ? "" : repr(value);
}

Text repr(const Value& value) {
  const Sandbox::Level level;
  if (value.is<Undefined>()) return "Undefined";
  if (value.is<None>()) return "None";
  if (value.is<bool>()) return value.truth() ? "True" : "False";
  if (value.is<int64_t>()) return std::to_string(value.as_integer());
  if (value.is<double>()) {
    const std::string digits = std::isnan(value.as_real()) ? "nan" : fmt::format("{}", value.as_real());
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (const Text* text = value.text())
    return text->is_safe ? "Markup(" + python_string(*text) + ")" : python_string(*text);
  if (value.dict() != nullptr) return python_dict(*value.dict());
  if (Object* object = value.object())
    return object->members() != nullptr ? "<Namespace " + python_dict(*object->members()) + ">" : "<function>";
  const List& list = *value.list();
  const bool is_tuple = list.kind == ListKind::tuple;
  Text text = is_tuple ? "(" : "[";
  for (const Value& item : list.items) text.append(&item != list.items.data() ? ", " : "") += repr(item);
  return text.append(!is_tuple ? "]" : list.items.size() == 1 ? ",)" : ")");
}

Text escaped(const Text& text) {
  if (text.is_safe) return text;
  Text result = text.translated([](char32_t code, std::string_view same) {
    constexpr std::array kEntities{"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
    const size_t index = std::u32string_view(U"&<>\"'").find(code);
    return std::string(index < kEntities.size() ? kEntities[index] : same);
  });
  result.is_safe = true;
  return result;
}

Value to_json(const Value& value, Arguments& arguments) {
  JsonWriter writer(arguments);
  writer.write(value);
  return writer.out;
}

}  // namespace frit::llm::jinja
