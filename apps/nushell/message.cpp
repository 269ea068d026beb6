#include "message.hpp"

#include <unistd.h>
#include <utf8proc.h>

#include <bit>
#include <msgpack.hpp>

namespace frit::nu {
namespace {

namespace type = msgpack::type;

const msgpack::object& object_of(const void* object) {
  static const msgpack::object nil;
  return object != nullptr ? *static_cast<const msgpack::object*>(object) : nil;
}

struct Appender {
  std::string& bytes;
  void write(const char* data, size_t size) { bytes.append(data, size); }
};
using Packer = msgpack::packer<Appender>;

std::string as_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    valid += length > 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(length > 0 ? length : 0, 1));
  }
  return valid;
}

}  // namespace

Node::operator bool() const { return !object_of(object_).is_nil(); }

size_t Node::size() const {
  const msgpack::object& self = object_of(object_);
  return self.type == type::ARRAY ? self.via.array.size : self.type == type::MAP ? self.via.map.size : 0;
}

Node Node::at(size_t index) const {
  const msgpack::object& self = object_of(object_);
  if (index >= size()) return {};
  return Node(self.type == type::ARRAY ? &self.via.array.ptr[index] : &self.via.map.ptr[index].val);
}

std::string_view Node::key_at(size_t index) const {
  const msgpack::object& self = object_of(object_);
  return self.type == type::MAP && index < size() ? Node(&self.via.map.ptr[index].key).text() : "";
}

Node Node::operator[](std::string_view key) const {
  for (size_t i = 0; object_of(object_).type == type::MAP && i < size(); ++i) {
    if (key_at(i) == key) return at(i);
  }
  return {};
}

std::string_view Node::tag() const { return size() > 0 ? key_at(0) : text(); }

std::string_view Node::text() const {
  const msgpack::object& self = object_of(object_);
  return self.type == type::STR ? std::string_view(self.via.str.ptr, self.via.str.size) : "";
}

std::string Node::bytes() const {
  const msgpack::object& self = object_of(object_);
  if (self.type == type::BIN) return {self.via.bin.ptr, self.via.bin.size};
  std::string bytes(size(), '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(at(i).integer());
  return bytes;
}

int64_t Node::integer() const {
  const msgpack::object& self = object_of(object_);
  return self.type == type::POSITIVE_INTEGER || self.type == type::NEGATIVE_INTEGER ? self.via.i64 : 0;
}

double Node::real() const {
  const msgpack::object& self = object_of(object_);
  return self.type == type::FLOAT64 || self.type == type::FLOAT32 ? self.via.f64 : static_cast<double>(integer());
}

bool Node::is_true() const { return object_of(object_).type == type::BOOLEAN && object_of(object_).via.boolean; }

MessageReader::MessageReader(int descriptor)
    : descriptor_(descriptor), unpacker_(std::make_shared<msgpack::unpacker>()) {}

Message MessageReader::next() {
  constexpr size_t kPiece = 1 << 16;
  auto& unpacker = *static_cast<msgpack::unpacker*>(unpacker_.get());
  const auto handle = std::make_shared<msgpack::object_handle>();
  while (!unpacker.next(*handle)) {
    unpacker.reserve_buffer(kPiece);
    const ssize_t got = read(descriptor_, unpacker.buffer(), unpacker.buffer_capacity());
    if (got == 0 || (got < 0 && errno != EINTR)) return {};
    unpacker.buffer_consumed(std::max<ssize_t>(got, 0));
  }
  return {Node(&handle->get()), handle};
}

Packed Packed::made_by(const auto& write) {
  Packed packed;
  packed.bytes_.clear();
  Appender appender{packed.bytes_};
  Packer packer(appender);
  write(packer, packed.bytes_);
  return packed;
}

Packed Packed::integer(int64_t value) {
  return made_by([&](Packer& packer, std::string&) { packer.pack_int64(value); });
}

// By hand: msgpack-cxx writes a whole number as an integer, which loses the sign of -0.0.
Packed::Packed(double value) : bytes_("\xCB") {
  for (int shift = 56; shift >= 0; shift -= 8) bytes_ += static_cast<char>(std::bit_cast<uint64_t>(value) >> shift);
}

Packed::Packed(std::string_view text)
    : Packed(made_by([&](Packer& packer, std::string&) { packer.pack(as_utf8(text)); })) {}

Packed Packed::binary(std::string_view bytes) {
  return made_by([&](Packer& packer, std::string& out) { packer.pack_bin(bytes.size()), out += bytes; });
}

Packed Packed::array(const std::vector<Packed>& items) {
  return made_by([&](Packer& packer, std::string& out) {
    packer.pack_array(items.size());
    for (const Packed& item : items) out += item.bytes_;
  });
}

Packed Packed::spanned(std::string_view tag, std::string_view key, const Packed& held, const Packed& span) {
  constexpr size_t kFraming = 32;
  return made_by([&](Packer& packer, std::string& out) {
    out.reserve(held.bytes_.size() + span.bytes_.size() + kFraming);
    packer.pack_map(1).pack(tag).pack_map(2).pack(key);
    out += held.bytes_;
    packer.pack(std::string_view("span"));
    out += span.bytes_;
  });
}

Packed Packed::map(const Entries& entries) {
  return made_by([&](Packer& packer, std::string& out) {
    packer.pack_map(entries.size());
    for (const auto& [key, value] : entries) out.append(Packed(key).bytes_).append(value.bytes_);
  });
}

}  // namespace frit::nu
