// Nushell's messages, which are MessagePack. An enum is a map of one entry, or a bare string if it carries nothing.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace frit::nu {

/// A part of a message that came in. A part that is not there is nil, and so are all of its own.
class Node {
 public:
  Node() = default;

  explicit operator bool() const;
  Node operator[](std::string_view key) const;
  Node operator[](const char* key) const { return (*this)[std::string_view(key)]; }
  /// An item of an array, or the value of a map's entry.
  Node at(size_t index) const;
  std::string_view key_at(size_t index) const;
  size_t size() const;

  /// Which variant of an enum this is, and what it carries.
  std::string_view tag() const;
  Node body() const { return at(0); }

  std::string_view text() const;
  /// Nu sends them as an array of integers.
  std::string bytes() const;
  int64_t integer() const;
  double real() const;
  bool is_true() const;

 private:
  friend class MessageReader;
  explicit Node(const void* object) : object_(object) {}
  const void* object_ = nullptr;
};

/// A whole message. Its nodes last as long as it does.
struct Message {
  Node root;
  std::shared_ptr<const void> memory;
};

class MessageReader {
 public:
  explicit MessageReader(int descriptor);
  /// Its root is nil at the end of the input.
  Message next();

 private:
  int descriptor_;
  std::shared_ptr<void> unpacker_;
};

/// The bytes of a message that goes out, or of a part of one.
class Packed {
 public:
  using Entries = std::vector<std::pair<std::string_view, Packed>>;

  /// Nil.
  Packed() = default;
  Packed(bool value) : bytes_(value ? "\xC3" : "\xC2") {}
  Packed(std::integral auto value) : Packed(integer(static_cast<int64_t>(value))) {}
  Packed(double value);
  /// Bytes that are not UTF-8 are replaced, as Nu would hang up on them.
  Packed(std::string_view text);
  Packed(const char* text) : Packed(std::string_view(text)) {}
  Packed(const std::string& text) : Packed(std::string_view(text)) {}

  static Packed binary(std::string_view bytes);
  static Packed array(const std::vector<Packed>& items);
  static Packed map(const Entries& entries);
  /// `{tag: {key: held, "span": span}}`, which most values are. It allocates once, as a list may have millions.
  static Packed spanned(std::string_view tag, std::string_view key, const Packed& held, const Packed& span);

  const std::string& bytes() const { return bytes_; }

 private:
  static Packed integer(int64_t value);
  /// What `write` gives a packer.
  static Packed made_by(const auto& write);

  std::string bytes_ = "\xC0";
};

inline Packed tagged(std::string_view tag, Packed body) {
  Packed::Entries entry;
  entry.emplace_back(tag, std::move(body));
  return Packed::map(entry);
}

/// A stretch of the user's source text.
struct Span {
  Span() = default;
  explicit Span(Node node) : start(node["start"].integer()), end(node["end"].integer()) {}
  Packed packed() const { return Packed::map({{"start", start}, {"end", end}}); }

  int64_t start = 0;
  int64_t end = 0;
};

}  // namespace frit::nu
