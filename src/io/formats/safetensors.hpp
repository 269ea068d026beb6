#pragma once

#include "io/formats/tensor_file.hpp"
#include "io/meter.hpp"

namespace frit::io {

bool looks_like_safetensors(std::string_view file);
Header read_safetensors(std::string_view file);
void write_safetensors(const NewFile& file, const TensorMap& tensors,
                       const std::map<std::string, std::string>& metadata, Meter& meter);

}  // namespace frit::io
