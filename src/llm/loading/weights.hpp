#pragma once

#include "frit/model.hpp"
#include "llm/loading/shard.hpp"

namespace frit::llm {

/// A matrix, or the vector of a norm. The bias may be absent.
struct Part {
  Tensor weight;
  Tensor bias;
};

/// A layer has the parts that its `Block` calls for.
struct Layer {
  Part attention_norm;
  Part q;
  Part k;
  Part v;
  Part qkv;
  Part q_norm;
  Part k_norm;
  Part attention_output;
  Part feed_forward_norm;
  /// With a router, the next three hold every expert, as `grouped_matmul` takes them.
  Part router;
  Part gate;
  Part up;
  Part down;
};

struct Weights {
  /// Checks every shape against the architecture, and packs matrices as they reach the device.
  static Weights load(const Architecture& model, Source& source, Device device, const LoadOptions& options);

  Shard shard;
  Tensor embedding;
  Tensor positions;
  Tensor frequencies;
  std::vector<Layer> layers;
  Part final_norm;
  Tensor output;
  int64_t parameters = 0;
  int64_t vocabulary = 0;
  int64_t bytes = 0;
};

}  // namespace frit::llm
