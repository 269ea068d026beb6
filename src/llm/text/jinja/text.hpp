#pragma once

#include <functional>
#include <string_view>

#include "llm/text/jinja/sandbox.hpp"

namespace frit::llm::jinja {

/// Whether bytes are the template's own, or came from a message. Only the former may spell control tokens.
enum class Origin : char { markup, message };

/// Valid UTF-8 that remembers the origin of each byte. Copies and parts share their bytes, and one that ends where its
/// buffer does is extended in place. So building a text piece by piece takes linear time.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, Origin origin = Origin::markup) { append(bytes, origin); }
  Text(const char* bytes) : Text(std::string_view(bytes)) {}
  Text(const std::string& bytes) : Text(std::string_view(bytes)) {}

  /// It stays valid as long as this text is not changed.
  std::string_view view() const { return buffer_ ? std::string_view(buffer_->data.data() + first_, size_) : ""; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Origin origin(size_t at) const { return static_cast<Origin>(buffer_->data[buffer_->capacity() + first_ + at]); }
  /// For bytes that are made from all of this text: a message, if any of it is.
  Origin joint_origin() const;

  Text part(size_t first, size_t count = std::string_view::npos) const;
  /// `inside` lies within `view()`.
  Text part(std::string_view inside) const { return part(inside.data() - view().data(), inside.size()); }

  Text& append(std::string_view bytes, Origin origin = Origin::markup);
  Text& operator+=(const Text& other);
  friend Text operator+(Text left, const Text& right) { return left += right; }

  /// These count characters, and not bytes.
  int64_t length() const;
  size_t offset_of(int64_t character) const;
  size_t find(const Text& wanted, size_t from = 0) const;
  size_t find_last(const Text& wanted) const;

  /// Calls `visit(code, its bytes)` for each character.
  void for_each_character(const std::function<void(char32_t, std::string_view)>& visit) const;
  /// Puts what `replace(code, its bytes)` gives in the place of each character, with the same origin.
  Text translated(const std::function<std::string(char32_t, std::string_view)>& replace) const;

  /// Jinja's `safe` sets it. Adding another string to this one then escapes that for HTML.
  bool is_safe = false;

 private:
  /// The bytes, and then as many origins.
  struct Buffer {
    size_t capacity() const { return data.size() / 2; }

    Vector<char> data;
    size_t used = 0;
  };

  /// Makes this text longer, and gives the place of the first new byte.
  char* grow(size_t count);

  std::shared_ptr<Buffer> buffer_;
  size_t first_ = 0;
  size_t size_ = 0;
};

inline Text marked(Text text, bool is_safe) {
  text.is_safe = is_safe;
  return text;
}

}  // namespace frit::llm::jinja
