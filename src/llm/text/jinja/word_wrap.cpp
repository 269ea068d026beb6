// The filter `wordwrap`, which breaks lines where Python's textwrap does.
#include <algorithm>

#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

struct WrapOptions {
  int64_t width = 0;
  bool cuts_long_words = false;
  /// Hyphens and dashes end chunks.
  bool splits_at_hyphens = false;
  /// A long word is cut after its last hyphen that fits.
  bool cuts_at_hyphens = false;
};

/// Wraps one line of the input. That is a row of chunks: words, dashes and runs of spaces. Positions count characters.
class LineWrapper {
 public:
  LineWrapper(const Text& text, const WrapOptions& options) : text_(text), options_(options) {
    require(options.width > 0, "the width is {}, expected 1 or more", options.width);
    text_.for_each_character([&](char32_t code, std::string_view bytes) {
      codes_.push_back(code);
      offsets_.push_back(bytes.data() - text_.view().data());
    });
    offsets_.push_back(text_.size());
    Sandbox::spend(2 * codes_.size());
    move_to(0);
  }

  Values lines() {
    Values lines;
    while (at_ < size()) {
      if (!lines.empty() && is_blank(at_, chunk_end_)) move_to(chunk_end_);
      const int64_t first = at_;
      const int64_t last_piece = fill_line();
      const int64_t end = is_blank(last_piece, at_) ? last_piece : at_;
      if (end > first) lines.emplace_back(text_.part(offsets_[first], offsets_[end] - offsets_[first]));
    }
    return lines;
  }

 private:
  int64_t size() const { return std::ssize(codes_); }
  char32_t code(int64_t at) const { return at >= 0 && at < size() ? codes_[at] : U'\0'; }
  /// Other white space is part of a word. Line breaks are gone by now.
  bool is_gap(int64_t at) const { return code(at) == ' ' || code(at) == '\t'; }
  bool is_alphabetic(int64_t at) const { return is_word_character(code(at)) && !is_decimal(code(at)); }

  /// Whether a hyphen has two letters on this side of it, perhaps with another hyphen between them.
  bool has_two_letters(int64_t hyphen, int64_t step) const {
    const int64_t second = hyphen + (code(hyphen + 2 * step) == '-' ? 3 : 2) * step;
    return is_alphabetic(hyphen + step) && is_alphabetic(second);
  }

  /// A dash is two or more hyphens between words. 0 if none starts here.
  int64_t dash_length(int64_t at) const {
    if (code(at) != '-') return 0;
    const char32_t before = code(at - 1);
    if (!is_word_character(before) && std::u32string_view(U"!\"'&.,?").find(before) == std::string_view::npos) return 0;
    int64_t length = 0;
    while (code(at + length) == '-') ++length;
    return length > 1 && is_word_character(code(at + length)) ? length : 0;
  }

  int64_t end_of_chunk(int64_t first) const {
    if (options_.splits_at_hyphens && dash_length(first) > 0) return first + dash_length(first);
    int64_t end = first + 1;
    for (; end < size() && is_gap(end) == is_gap(first); ++end) {
      if (!options_.splits_at_hyphens || code(end) != '-') continue;
      if (has_two_letters(end, -1) && has_two_letters(end, 1)) return end + 1;
      if (dash_length(end) > 0) break;
    }
    return end;
  }

  void move_to(int64_t at) {
    at_ = at;
    if (at == chunk_end_ && at < size()) chunk_end_ = end_of_chunk(at);
  }

  /// `first` never decreases between calls, so each character is looked at once.
  bool is_blank(int64_t first, int64_t end) {
    next_visible_ = std::max(next_visible_, first);
    while (is_space(code(next_visible_))) ++next_visible_;
    return next_visible_ >= end;
  }

  /// Where to cut the current chunk, of which the part before `limit` fits.
  int64_t cut_before(int64_t limit) const {
    if (!options_.cuts_at_hyphens) return limit;
    int64_t word = at_;
    while (word < limit && code(word) == '-') ++word;
    for (int64_t end = limit; end > word; --end) {
      if (code(end - 1) == '-') return end;
    }
    return limit;
  }

  /// Moves past what goes on one line, and gives the start of the last piece of that.
  int64_t fill_line() {
    const int64_t first = at_;
    int64_t last_piece = first;
    const auto take = [&](int64_t end) {
      last_piece = at_;
      move_to(end);
    };
    while (at_ < size() && chunk_end_ - first <= options_.width) take(chunk_end_);
    if (chunk_end_ - at_ <= options_.width) return last_piece;
    if (options_.cuts_long_words) {
      take(cut_before(first + options_.width));
    } else if (at_ == first) {
      take(chunk_end_);
    }
    return last_piece;
  }

  Text text_;
  WrapOptions options_;
  Vector<char32_t> codes_;
  Vector<size_t> offsets_;
  int64_t at_ = 0;
  int64_t chunk_end_ = 0;
  int64_t next_visible_ = 0;
};

}  // namespace

Value word_wrap(Self self, Given given) {
  const int64_t width = given.take("width", 79).as_integer();
  const bool cuts_long_words = given.take("break_long_words", true).truth();
  const Value chosen_break = given.take("wrapstring", None());
  const Text line_break = chosen_break.is<None>() ? "\n" : chosen_break.as_text();
  const Value hyphens = given.take("break_on_hyphens", true);
  // For the chunks, textwrap takes only True itself as true.
  const WrapOptions options{.width = width,
                            .cuts_long_words = cuts_long_words,
                            .splits_at_hyphens = hyphens.is<bool>() && hyphens.truth(),
                            .cuts_at_hyphens = hyphens.truth()};
  Values paragraphs = call_method(marked(self.as_text(), false), "splitlines").list()->items;
  for (Value& paragraph : paragraphs) {
    Values lines = LineWrapper(paragraph.as_text(), options).lines();
    if (line_break.is_safe) {
      for (Value& line : lines) line = escaped(line.as_text());
    }
    paragraph = join(line_break, lines);
  }
  return marked(join(line_break, paragraphs), line_break.is_safe);
}

}  // namespace frit::llm::jinja
