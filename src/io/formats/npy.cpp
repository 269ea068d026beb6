// A magic string, a version, a length, that many bytes of a Python dict, then the array's bytes.
#include "io/formats/npy.hpp"

#include <charconv>
#include <cstring>
#include <set>

#include "core/integers.hpp"

namespace frit::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionEnd = kMagic.size() + 2;
constexpr size_t kMaxDictBytes = 1 << 20;
constexpr int64_t kDataAlignment = 64;

/// Version 1 has a 16-bit length, and the later ones a 32-bit one.
size_t dict_start(std::string_view prefix) { return kVersionEnd + (prefix[kMagic.size()] == 1 ? 2 : 4); }

/// NumPy's kind and size. It has no bf16, which the ml_dtypes package saves as two opaque bytes with a byte order.
std::string type_code(DType dtype) {
  const char kind = dtype == DType::bf16 ? 'V' : dtype == DType::boolean ? 'b' : name(dtype)[0];
  return kind + std::to_string(info(dtype).bytes);
}

std::string refusal_of(std::string_view descr, char kind) {
  const std::map<char, const char*> known{
      {'O', "an object array"}, {'U', "a string array"},  {'S', "a string array"},    {'a', "a string array"},
      {'V', "a record array"},  {'c', "a complex array"}, {'M', "an array of dates"}, {'m', "an array of durations"}};
  return fmt::format("this is {} (dtype '{}'), which frit cannot hold",
                     known.contains(kind) ? known.at(kind) : "an array of an unknown type", descr.substr(0, 20));
}

void read_descr(std::string_view descr, StoredTensor& tensor) {
  const bool has_order = !descr.empty() && std::string_view("<>|=").find(descr[0]) != std::string_view::npos;
  const std::string_view code = descr.substr(has_order ? 1 : 0);
  for (const DTypeInfo& each : kDTypes) {
    if (is_block(each.dtype) || is_float8(each.dtype) || code != type_code(each.dtype)) continue;
    if (each.dtype != DType::bf16 || descr[0] == '<' || descr[0] == '>') tensor.dtype = each.dtype;
  }
  if (code == "?") tensor.dtype = DType::boolean;
  if (!tensor.dtype) {
    tensor.dtype_name = descr;
    tensor.refusal = refusal_of(descr, code.empty() ? '\0' : code[0]);
    return;
  }
  tensor.dtype_name = name(*tensor.dtype);
  tensor.big_endian = descr[0] == '>' && info(*tensor.dtype).bytes > 1;
}

/// As much of Python's literals as a header has.
class DictReader {
 public:
  explicit DictReader(std::string_view text) : rest_(text) {}

  StoredTensor read() {
    StoredTensor tensor;
    std::set<std::string_view> seen;
    each_until("{", "}", [&] {
      const std::string_view key = string();
      require(seen.insert(key).second, "the header has '{}' twice", key);
      expect(":");
      read_value(key, tensor);
    });
    for (const char* key : {"descr", "fortran_order", "shape"})
      require(seen.contains(key), "the header lacks '{}'", key);
    return tensor;
  }

 private:
  void read_value(std::string_view key, StoredTensor& tensor) {
    if (key == "descr") {
      if (!accept("[")) return read_descr(string(), tensor);
      skip_fields();
      tensor.dtype_name = "record";
      tensor.refusal = "this is a record array (a structured dtype), which frit cannot hold";
    } else if (key == "fortran_order") {
      tensor.column_major = accept("True");
      if (!tensor.column_major) expect("False");
    } else {
      require(key == "shape", "the header has the unknown key '{}'", key.substr(0, 40));
      each_until("(", ")", [&] { tensor.shape.push_back(integer()); });
    }
  }

  /// To the end of a list that has been opened.
  void skip_fields() {
    for (size_t depth = 1; depth > 0;) {
      rest_.remove_prefix(std::min(rest_.find_first_of("[]'\""), rest_.size()));
      if (accept("[")) {
        ++depth;
      } else if (accept("]")) {
        --depth;
      } else {
        string();
      }
    }
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void check(bool found, std::string_view expected) const {
    require(found, "the header is damaged: expected {} before \"{}\"", expected, rest_.substr(0, 20));
  }
  void expect(std::string_view token) { check(accept(token), token); }

  void each_until(std::string_view open, std::string_view close, const auto& read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : '"';
    if (quote == '"') check(accept("\""), "a string");
    const size_t length = rest_.find(quote);
    check(length != std::string_view::npos, "the end of a string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    check(error == std::errc(), "a 64-bit extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote long integers so.
    return value;
  }

  std::string_view rest_;
};

}  // namespace

bool looks_like_npy(std::string_view file) { return file.starts_with(kMagic); }

size_t npy_header_bytes(std::string_view prefix) {
  require(looks_like_npy(prefix), "this is not an NPY array");
  require(prefix.size() >= kNpyPrefixBytes, "the file is cut off: it has only {} bytes", prefix.size());
  const int major = static_cast<uint8_t>(prefix[kMagic.size()]);
  require(major >= 1 && major <= 3, "this is NPY version {}, expected 1 to 3", major);
  uint32_t length = 0;
  std::memcpy(&length, prefix.data() + kVersionEnd, dict_start(prefix) - kVersionEnd);
  require(length <= kMaxDictBytes, "the header claims {} bytes, above the limit of 1 MiB", length);
  require(dict_start(prefix) + length >= kNpyPrefixBytes, "the header is damaged: it has {} bytes", length);
  return dict_start(prefix) + length;
}

Header read_npy(std::string_view file, uint64_t file_bytes) {
  const size_t end = npy_header_bytes(file);
  require(end <= std::min<uint64_t>(file.size(), file_bytes),
          "the file is cut off: it has {} bytes, but its header ends at byte {}", file_bytes, end);
  Header header{.format = fmt::format("NPY v{}", static_cast<int>(file[kMagic.size()])), .data_start = end};
  StoredTensor& tensor = header.tensors["arr_0"];
  tensor = DictReader(file.substr(dict_start(file), end - dict_start(file))).read();
  tensor.opaque_bytes = file_bytes - end;
  return header;
}

std::string npy_header(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (is_block(dtype)) fail(ErrorKind::type, "NPY cannot hold {}: dequantize it, or save its to_blocks", dtype);
  if (is_float8(dtype)) fail(ErrorKind::type, "NPY cannot hold {}: convert it, or save it as safetensors", dtype);
  std::string extents = tensor.shape().str();
  extents = extents.substr(1, extents.size() - 2) + (tensor.rank() == 1 ? "," : "");
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 info(dtype).bytes == 1 ? '|' : '<', type_code(dtype), extents);
  constexpr int64_t kBefore = kVersionEnd + 2;
  dict.resize(round_up(kBefore + std::ssize(dict) + 1, kDataAlignment) - kBefore, ' ');
  dict.back() = '\n';
  const std::array version_and_length{'\1', '\0', static_cast<char>(dict.size() % 256),
                                      static_cast<char>(dict.size() / 256)};
  return std::string(kMagic).append(version_and_length.data(), version_and_length.size()) + dict;
}

}  // namespace frit::io
