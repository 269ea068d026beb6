// A 64-bit length, that many bytes of JSON, then the tensors' bytes with no gaps.
#include "io/formats/safetensors.hpp"

#include <cstring>

#include "core/integers.hpp"
#include "core/text.hpp"
#include "io/transfer.hpp"
#include "io/utf8.hpp"

namespace frit::io {
namespace {

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr std::string_view kMetadataKey = "__metadata__";

/// The format's names for the element types are ours, in capitals.
std::string stored_name(DType dtype) {
  std::string text(name(dtype));
  for (char& c : text) c = c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

StoredTensor read_entry(const Json& entry) {
  StoredTensor tensor;
  const auto dtype = get<std::string>(entry, "dtype");
  tensor.dtype_name = lower_case(dtype);
  for (const DTypeInfo& each : kDTypes) {
    if (!is_block(each.dtype) && stored_name(each.dtype) == dtype) tensor.dtype = each.dtype;
  }
  for (const Json& extent : get_list(entry, "shape")) tensor.shape.push_back(value_as<int64_t>(extent, "an extent"));
  const Json::array_t& offsets = get_list(entry, "data_offsets");
  require(offsets.size() == 2, "data_offsets has {} entries, expected 2", offsets.size());
  const auto begin = value_as<int64_t>(offsets[0], "an offset");
  const auto end = value_as<int64_t>(offsets[1], "an offset");
  require(0 <= begin && begin <= end, "data_offsets is [{}, {}], expected a range", begin, end);
  require(!tensor.dtype || static_cast<size_t>(end - begin) == tensor.bytes(), "it has {} bytes, expected {} for {} {}",
          end - begin, tensor.bytes(), tensor.dtype_name, tensor.shape);
  if (!tensor.dtype) tensor.refuse_type(end - begin);
  tensor.offset = begin;
  return tensor;
}

}  // namespace

bool looks_like_safetensors(std::string_view file) { return file.size() > kLengthBytes && file[kLengthBytes] == '{'; }

Header read_safetensors(std::string_view file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  require(length <= kMaxHeaderBytes, "the header claims {} bytes, above the limit of {} MiB", length,
          kMaxHeaderBytes >> 20);
  require(length <= file.size() - kLengthBytes, "the file is cut off: it has {} bytes, but its header ends at byte {}",
          file.size(), kLengthBytes + length);
  Header header{.format = "safetensors", .data_start = kLengthBytes + length};
  const Json entries = parse_json(file.substr(kLengthBytes, length));
  for (const auto& entry : entries.items()) {
    if (entry.key() != kMetadataKey) {
      header.tensors[entry.key()] = with_subject("tensor " + entry.key(), [&] { return read_entry(entry.value()); });
    } else if (entry.value().is_object()) {
      header.metadata = entry.value();
    }
  }
  return header;
}

void write_safetensors(const NewFile& file, const TensorMap& tensors,
                       const std::map<std::string, std::string>& metadata, Meter& meter) {
  // With the widest elements first, every tensor is aligned although there is no padding.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return info(a.second.dtype()).bytes > info(b.second.dtype()).bytes;
  });
  Json entries = Json::object();
  for (const auto& [key, value] : metadata) {
    require_utf8(key);
    require_utf8(value);
    entries[kMetadataKey][key] = value;
  }
  size_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    require_utf8(name);
    require(name != kMetadataKey, "a tensor cannot be called {}", name);
    if (is_block(tensor.dtype())) {
      fail(ErrorKind::type, "tensor {} has dtype {}, which safetensors cannot hold", name, tensor.dtype());
    }
    entries[name] = {{"dtype", stored_name(tensor.dtype())},
                     {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                     {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string text = to_text(entries);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');
  const uint64_t length = text.size();
  require(length <= kMaxHeaderBytes, "the header would be larger than the limit of {} MiB", kMaxHeaderBytes >> 20);
  file.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.write(text);
  for (const auto& [name, tensor] : ordered) append(file, tensor, meter);
}

}  // namespace frit::io
