#pragma once

#include "frit/error.hpp"
#include "frit/model.hpp"
#include "llm/architecture.hpp"
#include "llm/embedding/settings.hpp"

namespace frit {

struct ModelState {
  /// With this rank's weights loaded into its modules.
  llm::Architecture architecture;
  llm::Ranks ranks;
  Device device;
  /// Some weights are on the CPU although `device` is a GPU.
  bool is_offloaded = false;
  ModelInfo info{};
  GenerationDefaults generation_defaults{};
  llm::EmbeddingSettings embedding{};
  std::optional<Tokenizer> tokenizer{};
  /// Why there is no tokenizer.
  std::optional<Error> tokenizer_error{};
};

}  // namespace frit
