#include "io/formats/gguf.hpp"

#include <bit>
#include <cstring>
#include <set>

#include "args/dtypes.hpp"
#include "core/integers.hpp"
#include "io/utf8.hpp"

namespace frit::io {
namespace {

static_assert(std::endian::native == std::endian::little);

using ValueType = GgufValueType;

/// A value takes 16 bytes or more once read, however small it is in the file.
constexpr uint64_t kMaxValues = uint64_t{1} << 24;

class Reader {
 public:
  explicit Reader(std::string_view file) : file_(file) {}

  size_t position() const { return position_; }

  std::string_view bytes(uint64_t count) {
    require(count <= file_.size() - position_, "the file is cut off: its header goes on past its {} bytes",
            file_.size());
    require(position_ + count <= kMaxHeaderBytes, "the header is larger than the limit of {} MiB",
            kMaxHeaderBytes >> 20);
    position_ += count;
    return file_.substr(position_ - count, count);
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  std::string string() { return std::string(bytes(number<uint64_t>())); }

  std::string name() {
    std::string text = string();
    with_subject("a name in the header", [&] { require_utf8(text); });
    return text;
  }

  uint64_t count() {
    const auto items = number<uint64_t>();
    require(items <= file_.size() - position_, "the file is cut off or damaged: it lists {} items in {} bytes", items,
            file_.size() - position_);
    values_ += items;
    require(values_ <= kMaxValues, "the header has more than the limit of {} values", kMaxValues);
    return items;
  }

  Json value(ValueType type, int depth) {
    switch (type) {
      case ValueType::u8: return number<uint8_t>();
      case ValueType::i8: return number<int8_t>();
      case ValueType::u16: return number<uint16_t>();
      case ValueType::i16: return number<int16_t>();
      case ValueType::u32: return number<uint32_t>();
      case ValueType::i32: return number<int32_t>();
      case ValueType::f32: return number<float>();
      case ValueType::boolean: return number<uint8_t>() != 0;
      case ValueType::string: return string();
      case ValueType::array: return array(depth + 1);
      case ValueType::u64: return number<uint64_t>();
      case ValueType::i64: return number<int64_t>();
      case ValueType::f64: return number<double>();
    }
    fail(ErrorKind::value, "the header is damaged: {} is no type of value", static_cast<uint32_t>(type));
  }

 private:
  Json array(int depth) {
    require(depth <= kMaxNesting, "arrays nest deeper than the limit of {}", kMaxNesting);
    const auto type = number<ValueType>();
    Json items = Json::array();
    for (uint64_t left = count(); left > 0; --left) items.push_back(value(type, depth));
    return items;
  }

  std::string_view file_;
  size_t position_ = 0;
  uint64_t values_ = 0;
};

StoredTensor read_tensor_info(Reader& reader) {
  StoredTensor tensor;
  for (auto left = reader.number<uint32_t>(); left > 0; --left) tensor.shape.insert(0, reader.number<int64_t>());
  const auto type = reader.number<uint32_t>();
  const auto* known = std::ranges::find(kGgufTypes, type, &GgufType::number);
  tensor.dtype_name = known != std::end(kGgufTypes) ? std::string(known->name) : fmt::format("number {}", type);
  for (const DTypeInfo& each : kDTypes) {
    if (each.name == tensor.dtype_name) tensor.dtype = each.dtype;
  }
  tensor.offset = reader.number<uint64_t>();
  return tensor;
}

/// For a type that has no name here, all the room up to the next of `starts`, with any padding.
uint64_t size_of_unreadable(const StoredTensor& tensor, const std::set<uint64_t>& starts) {
  const uint64_t values = Tensor::describe(tensor.shape, DType::u8).bytes();
  const auto* block = std::ranges::find(kGgufTypes, tensor.dtype_name, &GgufType::name);
  if (block != std::end(kGgufTypes)) return values / block->values * block->bytes;
  const auto next = starts.upper_bound(tensor.offset);
  return values == 0 || next == starts.end() ? 0 : *next - tensor.offset;
}

void measure_unreadable(Header& header, uint64_t file_bytes) {
  std::set<uint64_t> starts{file_bytes - std::min(file_bytes, header.data_start)};
  for (const auto& [name, tensor] : header.tensors) starts.insert(tensor.offset);
  for (auto& entry : header.tensors) {
    StoredTensor& tensor = entry.second;
    if (tensor.dtype) continue;
    const uint64_t bytes = with_subject("tensor " + entry.first, [&] { return size_of_unreadable(tensor, starts); });
    require(bytes <= file_bytes, "the file is cut off: it has {} bytes, but tensor {} takes {}", file_bytes,
            entry.first, bytes);
    tensor.refuse_type(bytes);
  }
}

}  // namespace

uint32_t gguf_tensor_type(DType dtype) {
  const auto* known = std::ranges::find(kGgufTypes, name(dtype), &GgufType::name);
  require(known != std::end(kGgufTypes), "GGUF has no type for {}", dtype);
  return known->number;
}

Header read_gguf(std::string_view file) {
  Reader reader(file);
  reader.bytes(std::strlen("GGUF"));
  const auto version = reader.number<uint32_t>();
  require(version == 0 || version << 8 != 0, "this GGUF file is big-endian, and frit reads little-endian ones");
  require(version == 2 || version == 3, "GGUF version {} is not supported, expected 2 or 3", version);
  Header header{fmt::format("GGUF v{}", version)};
  const uint64_t tensors = reader.count();
  for (uint64_t left = reader.count(); left > 0; --left) {
    const std::string key = reader.name();
    require(!header.metadata.contains(key), "the key {} occurs twice", key);
    header.metadata[key] = reader.value(reader.number<ValueType>(), 0);
  }
  for (uint64_t i = 0; i < tensors; ++i) {
    const std::string name = reader.name();
    const StoredTensor tensor = with_subject("tensor " + name, [&] { return read_tensor_info(reader); });
    require(header.tensors.emplace(name, tensor).second, "the tensor {} occurs twice", name);
  }
  const auto alignment = get<int64_t>(header.metadata, "general.alignment", kGgufAlignment);
  require(alignment > 0 && alignment <= INT32_MAX, "general.alignment is {}, expected a small positive number",
          alignment);
  header.data_start = round_up(static_cast<int64_t>(reader.position()), alignment);
  measure_unreadable(header, file.size());
  return header;
}

std::vector<GgufEntry> gguf_entries(std::string_view file) {
  Reader reader(file);
  reader.bytes(std::strlen("GGUF") + sizeof(uint32_t) + sizeof(uint64_t));
  std::vector<GgufEntry> entries;
  for (uint64_t left = reader.count(); left > 0; --left) {
    const size_t first = reader.position();
    std::string key = reader.name();
    reader.value(reader.number<ValueType>(), 0);
    entries.push_back({std::move(key), file.substr(first, reader.position() - first)});
  }
  return entries;
}

}  // namespace frit::io
