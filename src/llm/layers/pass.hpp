// What the blocks of a layer work on.
#pragma once

#include "frit/ops/attention.hpp"
#include "llm/loading/tensor_table.hpp"
#include "llm/ranks.hpp"

namespace frit::llm {

/// Of the products inside a layer. A GPU rounds their inputs to the dtype of dense weights, as transformers does.
inline constexpr const char* kLayerPrecision = "low";

/// The pages of each sequence, as `paged_attention` takes them.
struct PageTables {
  /// [tokens, pages]
  Tensor of_tokens{};
  /// [chunks, pages]
  Tensor of_chunks{};
};

/// Each sequence's tokens in a pass, and the slots of its recurrent state, as `gated_delta_rule` takes them.
struct Runs {
  Tensor starts{};
  Tensor from_slots{};
  Tensor to_slots{};
};

/// Where a flat list of tokens stands in its sequences. First come single tokens, each of which attends alone, and then
/// the chunks of prompts, whose tokens read their keys together.
struct TokenPlaces {
  /// [tokens, 1]. Padding has a negative position.
  Tensor positions;
  int64_t singles;
  /// Where each chunk starts among the chunks' tokens, if there are several.
  Tensor chunk_starts{};
  PageTables pages{};
  /// For layers with a window, if they have pages of their own.
  PageTables window_pages{};
  Runs runs{};
};

/// An RMS norm, or a layer norm.
struct Norm {
  Tensor operator()(const Tensor& x) const;
  /// The product of the normalised `x` with a matrix.
  Tensor project(const Tensor& x, const Module& matrix, const char* precision = kLayerPrecision) const;

  /// The same with each matrix, as `norm_linears` does it. They have no biases.
  template <size_t kCount>
  std::array<Tensor, kCount> project_all(const Tensor& x, const Module (&matrices)[kCount],
                                         const char* precision = kLayerPrecision) const {
    std::array<Tensor, kCount> products;
    project_into(x, matrices, products, precision);
    return products;
  }
  void project_into(const Tensor& x, std::span<const Module> matrices, std::span<Tensor> products,
                    const char* precision) const;
  /// Adds the normalised `x` to `sum`. It is an RMS norm.
  Tensor add_to(const Tensor& sum, const Tensor& x) const;

  Module scale{};
  double eps = 0;
  bool subtracts_mean = false;
};

/// One forward pass over some tokens. Activations are stored as f32, whatever the weights are.
struct Pass {
  /// Takes the pass to the device of the next layer, if that is another.
  void move_to(Device device);
  /// Drops all tokens but those that `rows` lists, if it is given. They are then single. Gives those rows of `values`.
  Tensor keep(const Tensor& rows, const Tensor& values);
  /// The product with a matrix whose columns the ranks have split. They sum their results.
  Tensor project(const Tensor& input, const Module& matrix) const;
  /// Adds that to the residual stream, after a norm if there is one.
  void add_projection(const Tensor& input, const Module& matrix, const Norm& post_norm = {}) const;
  /// The same sum, which leaves `x` as it is unless that is `out`.
  void add_projection_into(const Tensor& out, const Tensor& input, const Module& matrix) const;
  /// [tokens, 1, ...row]. Layers that ask for the same get the same memory, or else a graph would keep that of each.
  Tensor scratch(std::string_view use, const Shape& row) const;
  /// `paged_attention` of `q` [tokens, 1, heads, dim], for the single tokens and for the chunks.
  Tensor attend(const Tensor& q, const Tensor& keys, const Tensor& values, PagedAttentionOptions options) const;
  const PageTables& pages(bool has_window) const {
    return has_window && places.window_pages.of_tokens ? places.window_pages : places.pages;
  }

  const Ranks& ranks;
  /// The residual stream, [tokens, 1, width].
  Tensor x;
  TokenPlaces places;
  /// The most tokens that a sequence may reach.
  int64_t context;
  /// [tokens, 1, layers, dim], where each layer has an embedding of its own.
  Tensor layer_inputs{};
  mutable std::vector<std::pair<std::string_view, Tensor>> scratches{};
};

/// What a mixer keeps of earlier tokens on this rank. It is paged or recurrent, or else another layer's.
struct StateSpec {
  /// One token's [heads, dim] in each of its caches.
  std::vector<Shape> paged{};
  /// It needs those of only so many tokens.
  std::optional<int64_t> window{};
  /// The f32 tensors that stand for all of a sequence's tokens.
  std::vector<Shape> recurrent{};
  std::optional<int64_t> borrowed_layer{};
};

/// The names are those that `norm_gate_up` takes: "silu", "gelu", "gelu_tanh" or "clamped_swiglu".
struct Activation {
  /// `activation(x) * up`, or without `up` just the first. It overwrites `x`.
  Tensor operator()(const Tensor& x, const Tensor& up = {}) const;

  std::string name = "silu";
  double limit = 7;
};

/// The rows of a table that `ids` names, as f32 on the device of `ids`. The table may have stayed on the CPU.
Tensor rows_of(const Module& table, const Tensor& ids);

inline Tensor as_rows(const Tensor& x) { return x.reshape({x.size(0) * x.size(1), x.size(2)}); }

}  // namespace frit::llm
