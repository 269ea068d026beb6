// The filter `pprint`, which lays a value out as Python's pprint.pformat does.
#include <algorithm>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

constexpr int64_t kPageWidth = 80;

/// Keys that cannot be compared are ordered by the names of their types in Python.
bool is_earlier_key(const Value& left, const Value& right) {
  const auto rank = [](Self key) { return key.is<None>() ? 0 : key.is_number() ? 1 : key.is<Text>() ? 2 : 3; };
  return rank(left) != rank(right) ? rank(left) < rank(right) : left < right;
}

Value with_sorted_keys(const Value& value) {
  const Sandbox::Level level;
  if (const List* list = value.list()) {
    Values items = list->items;
    for (Value& each : items) each = with_sorted_keys(each);
    return {std::move(items), list->kind};
  }
  if (value.dict() == nullptr) return value;
  Dict dict = *value.dict();
  for (auto& entry : dict.entries) entry.second = with_sorted_keys(entry.second);
  std::stable_sort(dict.entries.begin(), dict.entries.end(),
                   [](const auto& a, const auto& b) { return is_earlier_key(a.first, b.first); });
  return dict;
}

/// Takes a lower bound of the value's width from `room`, and stops once that is used up. Without this test, a large
/// value would be printed once for each level that it lies in.
bool may_fit(const Value& value, int64_t& room) {
  constexpr int64_t kLongestCharacter = 4;
  const Sandbox::Level level;
  room -= 1 + (value.is<Text>() ? std::ssize(value.text()->view()) / kLongestCharacter : 0);
  if (room < 0) return false;
  if (const List* list = value.list())
    return std::ranges::all_of(list->items, [&](Self each) { return may_fit(each, room); });
  return value.dict() == nullptr || std::ranges::all_of(value.dict()->entries, [&](const auto& entry) {
           return may_fit(entry.first, room) && may_fit(entry.second, room);
         });
}

/// The width of a string's literal, added up from its parts.
struct LiteralWidth {
  static LiteralWidth of(const Text& text) {
    LiteralWidth width{.apostrophes = std::ranges::count(text.view(), '\''),
                       .has_quote = text.view().find('"') != std::string_view::npos};
    width.others = repr(text).length() - width.total();
    return width;
  }

  LiteralWidth operator+(const LiteralWidth& more) const {
    return {others + more.others, apostrophes + more.apostrophes, has_quote || more.has_quote};
  }
  /// An apostrophe needs a backslash only if there is a double quote too.
  int64_t total() const { return 2 + others + apostrophes * (has_quote ? 2 : 1); }

  int64_t others = 0;
  int64_t apostrophes = 0;
  bool has_quote = false;
};

/// Adds the pieces of a line to `pieces`. Each is as many words, with the spaces after them, as fit in `room`. The last
/// word must also leave `reserved` columns.
void cut_line(const Text& line, int64_t room, int64_t reserved, Values& pieces) {
  size_t piece = 0;
  size_t word = 0;
  LiteralWidth width;
  const auto add_word = [&](size_t end, int64_t most) {
    const LiteralWidth more = LiteralWidth::of(line.part(word, end - word));
    width = width + more;
    if (width.total() > most && word > piece) {
      pieces.emplace_back(line.part(piece, word - piece));
      piece = word;
      width = more;
    }
    word = end;
  };
  bool follows_space = false;
  line.for_each_character([&](char32_t code, std::string_view bytes) {
    if (follows_space && !is_space(code)) add_word(bytes.data() - line.view().data(), room);
    follows_space = is_space(code);
  });
  add_word(line.size(), room - reserved);
  pieces.emplace_back(line.part(piece));
}

/// In each method a value starts at column `indent`, and `reserved` columns must be left after it for what closes it.
class PrettyPrinter {
 public:
  void write(const Value& value, int64_t indent, int64_t reserved) {
    const Sandbox::Level level;
    const int64_t room = kPageWidth - indent - reserved;
    if (int64_t left = room; may_fit(value, left)) {
      if (const Text whole = repr(value); whole.length() <= room) {
        out += whole;
        return;
      }
    }
    if (value.dict() != nullptr) return write_dict(*value.dict(), indent + 1, reserved + 1);
    if (value.list() != nullptr) return write_list(*value.list(), indent + 1, reserved);
    if (value.is<Text>() && !value.text()->is_safe) return write_string(*value.text(), indent, reserved);
    out += repr(value);
  }

  Text out;

 private:
  void start_line(int64_t indent) { out.append("\n").append(std::string(indent, ' ')); }

  void write_items(const auto& items, int64_t indent, int64_t reserved, const auto& write_item) {
    for (const auto& each : items) {
      const bool is_last = &each == &items.back();
      write_item(each, is_last ? reserved : 1);
      if (is_last) break;
      out.append(",");
      start_line(indent);
    }
  }

  void write_dict(const Dict& dict, int64_t indent, int64_t reserved) {
    out.append("{");
    write_items(dict.entries, indent, reserved, [&](const auto& entry, int64_t after) {
      const Text key = repr(entry.first) + ": ";
      out += key;
      write(entry.second, indent + key.length(), after);
    });
    out.append("}");
  }

  void write_list(const List& list, int64_t indent, int64_t reserved) {
    const bool is_tuple = list.kind == ListKind::tuple;
    const std::string_view closing = !is_tuple ? "]" : list.items.size() == 1 ? ",)" : ")";
    out.append(is_tuple ? "(" : "[");
    write_items(list.items, indent, reserved + std::ssize(closing),
                [&](Self each, int64_t after) { write(each, indent, after); });
    out.append(closing);
  }

  /// As adjacent literals, which need parentheses unless they are in a container.
  void write_string(const Text& text, int64_t indent, int64_t reserved) {
    const int64_t margin = out.empty() ? 1 : 0;
    const Value lines = call_method(text, "splitlines", {true});
    Values pieces;
    for (const Value& line : lines.list()->items) {
      const bool is_last = &line == &lines.list()->items.back();
      cut_line(line.as_text(), kPageWidth - indent - margin, is_last ? reserved + margin : 0, pieces);
    }
    if (pieces.size() < 2) {
      out += repr(text);
      return;
    }
    out.append(margin > 0 ? "(" : "");
    for (const Value& piece : pieces) {
      if (&piece != pieces.data()) start_line(indent + margin);
      out += repr(piece);
    }
    out.append(margin > 0 ? ")" : "");
  }
};

}  // namespace

Value pretty_print(Self self, Given /*none*/) {
  PrettyPrinter printer;
  printer.write(with_sorted_keys(self), 0, 0);
  return printer.out;
}

}  // namespace frit::llm::jinja
