// A chain of elementwise functions. A thread takes a tile through every link before it starts the next one, with the
// very loops that the links have alone, so what lies between them stays in the first-level cache.
#pragma once

#include "cpu/array/elementwise.hpp"
#include "kernels/array/chain.hpp"

namespace frit::cpu {

class TiledChain {
 public:
  /// Nothing if there is no walk, or too many values are alive at once.
  static std::optional<TiledChain> of(const Chain& chain, const std::optional<kernels::ChainWalk>& walk);

  /// Computes all of it, on all threads.
  void operator()(const Run& run) const;
  /// Computes the elements from `first` to before `last`. The values to be folded go to `folded`, without gaps.
  void compute(const Run& run, int64_t first, int64_t last, std::byte* folded) const;

 private:
  struct Scratch;
  struct Stage {
    kernels::MapForm form;
    DType lane;
    std::array<int, kMaxOperands> operands;
    std::array<int, kMaxOperands> producers;
    /// Where the result is, unless it is stored.
    int buffer = Chain::kNone;
  };

  TiledChain(const Chain& chain, const kernels::ChainWalk& walk);
  bool assign_buffers();
  void compute_squares(const Run& run) const;
  /// Gives the values to be folded.
  Grid compute_tile(const Run& run, int64_t line, int64_t column, int64_t lines, int64_t columns,
                    Scratch& scratch) const;

  kernels::ChainWalk walk_;
  bool is_crossed_;
  int folded_;
  std::vector<Place> places_;
  std::vector<Stage> stages_;
};

}  // namespace frit::cpu
