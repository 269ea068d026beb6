#pragma once

#include <functional>
#include <vector>

#include "frit/tensor.hpp"
#include "io/file.hpp"

namespace frit::io {

/// Collects a GGUF v3 header. Tensors are made only as they are written, one at a time.
class GgufWriter {
 public:
  /// `T` is uint32_t, or int32_t, float, bool or std::string or a vector of them, of uint8_t or of double.
  template <class T>
  void set(const std::string& key, const T& value);
  /// A key and its value, as another file has them.
  void copy_entry(std::string_view bytes) {
    metadata_ += bytes;
    ++keys_;
  }

  /// `make` gives a contiguous CPU tensor of the described shape and dtype.
  void add_tensor(const std::string& name, const Tensor& described, std::function<Tensor()> make);

  void write(const NewFile& file, const Progress& progress) const;

 private:
  uint64_t keys_ = 0;
  std::string metadata_;
  std::string tensor_infos_;
  std::vector<std::function<Tensor()>> makers_;
  int64_t data_bytes_ = 0;
};

}  // namespace frit::io
