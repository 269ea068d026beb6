// What a folder says about its FP8 weights. Any other quantisation is refused here.
#pragma once

#include "io/json.hpp"

namespace frit::llm {

struct Fp8Settings {
  /// From config.json's `quantization_config`.
  static Fp8Settings of_config(const io::Json& config);
  /// From hf_quant_config.json, which is all that ModelOpt used to write.
  static Fp8Settings of_modelopt_file(const io::Json& file);

  /// The rows and columns that share a scale, in a weight that has neither one for each row nor one for all.
  std::optional<std::array<int64_t, 2>> block;
};

}  // namespace frit::llm
