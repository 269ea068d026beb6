// Picking tokens from logits.
#pragma once

#include "llm/engine/penalties.hpp"
#include "llm/model_state.hpp"

namespace frit::llm {

/// Checks the options. If they draw at random and have no seed, they get a fresh one, which all ranks share.
Sampling seeded(const ModelState& model, Sampling sampling);

/// Picks a token from each row of logits, on the device. A row's draw does not depend on the other rows.
class Sampler {
 public:
  /// For a row whose logits hold NaN, or that has no token left to pick.
  static constexpr Token kNone = -1;

  /// Unless it is told otherwise, a row gives its likeliest token.
  explicit Sampler(Tensor logits);

  /// `position` is that of the token to pick. With the seed, it decides the draw.
  void set(int64_t row, const Sampling& sampling, int64_t position, const Penalties& penalties);
  /// A bit for each token that the row may give.
  std::span<uint32_t> mask(int64_t row);
  /// This waits for the device.
  std::vector<Token> pick() const;

 private:
  Tensor logits_;
  bool is_greedy_ = true;
  std::vector<float> settings_;
  /// The rows' seeds, and then their positions.
  std::vector<int64_t> draws_;
  std::vector<std::vector<Penalties::Entry>> penalties_;
  std::vector<uint32_t> masks_;
};

/// For a row that gave no token. If its logits are sound, the options are at fault.
void require_fault_in_logits(const Tensor& row);

}  // namespace frit::llm
