#include "llm/text/jinja/text.hpp"

#include <algorithm>
#include <cstring>

#include "io/utf8.hpp"

namespace frit::llm::jinja {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace

Origin Text::joint_origin() const {
  Sandbox::spend_on_bytes(4 * size_);
  for (size_t at = 0; at < size_; ++at) {
    if (origin(at) == Origin::message) return Origin::message;
  }
  return Origin::markup;
}

Text Text::part(size_t first, size_t count) const {
  Text result = *this;
  first = std::min(first, size_);
  result.first_ += first;
  result.size_ = std::min(count, size_ - first);
  return result;
}

char* Text::grow(size_t count) {
  Sandbox::spend(1);
  Sandbox::spend_on_bytes(count);
  if (!buffer_ || first_ + size_ != buffer_->used || count > buffer_->capacity() - buffer_->used) {
    const auto larger = make<Buffer>(Buffer{Vector<char>(2 * (size_ + size_ / 2 + count)), size_});
    if (size_ > 0) {
      std::memcpy(larger->data.data(), view().data(), size_);
      std::memcpy(&larger->data[larger->capacity()], view().data() + buffer_->capacity(), size_);
    }
    buffer_ = larger;
    first_ = 0;
  }
  size_ += count;
  buffer_->used += count;
  return &buffer_->data[buffer_->used - count];
}

Text& Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return *this;
  char* room = grow(bytes.size());
  std::memcpy(room, bytes.data(), bytes.size());
  std::memset(room + buffer_->capacity(), static_cast<char>(origin), bytes.size());
  return *this;
}

Text& Text::operator+=(const Text& other) {
  if (other.empty()) return *this;
  const Text held = other;  // NOLINT(performance-unnecessary-copy-initialization): `other` may be this text
  char* room = grow(held.size_);
  std::memcpy(room, held.view().data(), held.size_);
  std::memcpy(room + buffer_->capacity(), held.view().data() + held.buffer_->capacity(), held.size_);
  return *this;
}

int64_t Text::length() const {
  Sandbox::spend_on_bytes(size_);
  return std::ranges::count_if(view(), starts_character);
}

size_t Text::offset_of(int64_t character) const {
  const std::string_view bytes = view();
  size_t at = 0;
  while (at < size_ && (!starts_character(bytes[at]) || character-- > 0)) ++at;
  Sandbox::spend_on_bytes(at);
  return at;
}

size_t Text::find(const Text& wanted, size_t from) const {
  if (from > size_) return std::string_view::npos;
  // Unlike the standard library's search, this takes linear time.
  const char* start = view().data();
  const auto* found = static_cast<const char*>(memmem(start + from, size_ - from, wanted.view().data(), wanted.size_));
  Sandbox::spend_on_bytes(4 * ((found != nullptr ? found - start : size_) - from + wanted.size_));
  return found != nullptr ? found - start : std::string_view::npos;
}

size_t Text::find_last(const Text& wanted) const {
  for (size_t end = size_ + 1; end-- > wanted.size_;) {
    Sandbox::spend_on_bytes(wanted.size_ + (end % 4 == 0 ? 32 : 0));
    if (view().substr(0, end).ends_with(wanted.view())) return end - wanted.size_;
  }
  return std::string_view::npos;
}

void Text::for_each_character(const std::function<void(char32_t, std::string_view)>& visit) const {
  Sandbox::spend(size_);
  for (std::string_view rest = view(); !rest.empty();) {
    const io::Character character = io::first_character(rest);
    require(character.length > 0, "a text is not UTF-8");
    visit(character.code, rest.substr(0, character.length));
    rest.remove_prefix(character.length);
  }
}

Text Text::translated(const std::function<std::string(char32_t, std::string_view)>& replace) const {
  Text result;
  result.is_safe = is_safe;
  for_each_character([&](char32_t code, std::string_view bytes) {
    result.append(replace(code, bytes), origin(bytes.data() - view().data()));
  });
  return result;
}

}  // namespace frit::llm::jinja
