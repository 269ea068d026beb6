#include "io/formats/gguf_writer.hpp"

#include "core/integers.hpp"
#include "io/formats/gguf.hpp"

namespace frit::io {
namespace {

template <class T>
constexpr GgufValueType type_of() {
  using enum GgufValueType;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_same_v<T, float>) return f32;
  if constexpr (std::is_same_v<T, double>) return f64;
  if constexpr (std::is_same_v<T, uint8_t>) return u8;
  if constexpr (std::is_integral_v<T>) return std::is_signed_v<T> ? i32 : u32;
  return std::is_same_v<T, std::string> ? string : array;
}

template <class T>
void append(std::string& bytes, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    if constexpr (type_of<T>() == GgufValueType::array) append(bytes, type_of<typename T::value_type>());
    append(bytes, uint64_t{value.size()});
    for (const auto& item : value) append(bytes, item);
  }
}

void write_padded(const NewFile& file, std::string_view bytes) {
  file.write(bytes);
  file.write(std::string(-bytes.size() % kGgufAlignment, '\0'));
}

}  // namespace

template <class T>
void GgufWriter::set(const std::string& key, const T& value) {
  append(metadata_, key);
  append(metadata_, type_of<T>());
  append(metadata_, value);
  ++keys_;
}

template void GgufWriter::set(const std::string&, const uint32_t&);
template void GgufWriter::set(const std::string&, const int32_t&);
template void GgufWriter::set(const std::string&, const float&);
template void GgufWriter::set(const std::string&, const std::vector<bool>&);
template void GgufWriter::set(const std::string&, const bool&);
template void GgufWriter::set(const std::string&, const std::string&);
template void GgufWriter::set(const std::string&, const std::vector<int32_t>&);
template void GgufWriter::set(const std::string&, const std::vector<uint8_t>&);
template void GgufWriter::set(const std::string&, const std::vector<float>&);
template void GgufWriter::set(const std::string&, const std::vector<double>&);
template void GgufWriter::set(const std::string&, const std::vector<std::string>&);

void GgufWriter::add_tensor(const std::string& name, const Tensor& described, std::function<Tensor()> make) {
  append(tensor_infos_, name);
  append(tensor_infos_, static_cast<uint32_t>(described.rank()));
  for (int axis = described.rank() - 1; axis >= 0; --axis) append(tensor_infos_, described.size(axis));
  append(tensor_infos_, gguf_tensor_type(described.dtype()));
  append(tensor_infos_, data_bytes_);
  data_bytes_ += round_up(static_cast<int64_t>(described.bytes()), kGgufAlignment);
  makers_.push_back(std::move(make));
}

void GgufWriter::write(const NewFile& file, const Progress& progress) const {
  constexpr uint32_t kVersion = 3;
  std::string header = "GGUF";
  append(header, kVersion);
  append(header, uint64_t{makers_.size()});
  append(header, keys_);
  write_padded(file, header + metadata_ + tensor_infos_);
  int64_t done = 0;
  for (const auto& make : makers_) {
    const Tensor tensor = make();
    write_padded(file, {static_cast<const char*>(tensor.data()), tensor.bytes()});
    done += round_up(static_cast<int64_t>(tensor.bytes()), kGgufAlignment);
    report(progress, "converting", done, data_bytes_);
  }
}

}  // namespace frit::io
