#include "operator_cases.hpp"

#include <fmt/core.h>

#include "frit/ops.hpp"

namespace frit::cli {
namespace {

constexpr int64_t kWidth = 4096;
constexpr int64_t kHeadDim = 128;
constexpr int64_t kHeads = kWidth / kHeadDim;
constexpr int64_t kKeyHeads = 8;
constexpr int64_t kPageSize = 16;

/// The operator with these as its first tensors.
Call call_of(std::string_view name, const std::vector<Tensor>& tensors) {
  Call call(name);
  for (size_t i = 0; i < tensors.size(); ++i) call.set(call.schema().fields[i], tensors[i]);
  return call;
}

/// Makes inputs. It is copied into each case, which calls it only when its turn comes.
struct Inputs {
  Tensor values(const Shape& shape, std::optional<DType> other = {}) const {
    return uniform(shape, {.low = 0.5, .high = 1.5, .dtype = other.value_or(dtype), .device = device});
  }
  Tensor matrix() const { return values({rows, kWidth}); }
  /// The transformer operators have no kernels for f64.
  Tensor floats(const Shape& shape) const { return values(shape, dtype == DType::f64 ? DType::f32 : dtype); }
  Tensor integers(const Shape& shape, int64_t limit, DType type = DType::i32) const {
    return uniform(shape, {.high = static_cast<double>(limit), .device = device}).astype(type);
  }
  /// Bytes below 0x20 make every f16 scale small and finite, and speed does not depend on the values.
  Tensor blocks(const Shape& shape, DType format = DType::q4_k) const {
    const auto bytes = static_cast<int64_t>(Tensor::describe(shape, format).bytes());
    return from_blocks(integers({bytes}, 0x20, DType::u8), format, shape);
  }
  Tensor weight(int64_t outputs, DType format = DType::q4_k) const { return pack(blocks({outputs, kWidth}, format)); }
  Tensor token() const { return values({1, 1, kWidth}, DType::f32); }
  Tensor norm_weight() const { return values({kWidth}, DType::f32); }
  Tensor cache() const { return values({rows / kPageSize, kKeyHeads, kPageSize, kHeadDim}, DType::f16); }
  Tensor page_table() const { return arange(rows / kPageSize, {}, 1, {.device = device}).expand_dims(0); }
  Tensor positions(int64_t count) const { return arange(rows - count, rows, 1, {.device = device}).expand_dims(0); }

  Device device;
  DType dtype;
  int64_t rows;
};

class Cases {
 public:
  explicit Cases(const Inputs& inputs) : in_(inputs) {}

  std::vector<Case> all() && {
    add_movement();
    add_indexing();
    add_from_schemas();
    add_creation();
    add_products();
    add_weights();
    add_layers();
    add_recurrent();
    add_experts();
    add_collectives();
    return std::move(cases_);
  }

 private:
  using Maker = std::function<Call(const Inputs&)>;

  void add(std::string name, const Maker& make, double operations = 0, std::optional<size_t> bytes = {}) {
    cases_.push_back({std::move(name), [make, in = in_] { return make(in); }, operations, bytes});
  }

  /// The operator on the tensors that `make` gives, with its attributes at their defaults.
  void add_plain(const std::string& name, const std::function<std::vector<Tensor>(const Inputs&)>& make,
                 double operations = 0) {
    add(
        name, [=](const Inputs& in) { return call_of(name.substr(0, name.find(' ')), make(in)); }, operations);
  }

  void add_movement() {
    using In = const Inputs&;
    const size_t size = Tensor::describe({in_.rows, kWidth}, in_.dtype).bytes();
    add_plain("copy", [](In in) { return std::vector{in.matrix()}; });
    add_plain("copy transposed", [](In in) { return std::vector{in.matrix().matrix_transpose()}; });
    add("astype", [](In in) {
      return call_of("astype", {in.matrix()}).set("dtype", in.dtype == DType::f32 ? DType::bf16 : DType::f32);
    });
    add_plain("assign", [](In in) { return std::vector{in.matrix(), in.matrix()}; });
    for (const char* name : {"concat", "stack"}) {
      add(
          name,
          [name](In in) {
            return Call(name).set("arrays", std::vector{in.matrix(), in.matrix()});
          },
          0, 4 * size);
    }
    add("repeat",
        [](In in) { return call_of("repeat", {in.matrix()}).set("repeats", int64_t{2}).set("axis", int64_t{0}); });
    add("pad", [](In in) { return call_of("pad", {in.matrix()}).set("pad_width", std::vector<int64_t>{8}); });
    add("tile", [](In in) { return call_of("tile", {in.matrix()}).set("repetitions", Shape{2}); });
    add("roll", [](In in) { return call_of("roll", {in.matrix()}).set("shift", Shape{8}); });
    add_plain("outer", [](In in) { return std::vector{in.values({in.rows}), in.values({kWidth})}; });
    add_plain("vecdot", [](In in) { return std::vector{in.matrix(), in.matrix()}; });
    add("take", [](In in) {
      return call_of("take", {in.matrix(), in.integers({in.rows}, in.rows)}).set("axis", int64_t{0});
    });
    add_plain("take_along_axis", [](In in) {
      return std::vector{in.matrix(), in.integers({in.rows, kWidth}, kWidth)};
    });
    for (const char* name : {"tril", "triu", "sort", "argsort", "softmax", "log_softmax", "diag", "diff", "nan_to_num"})
      add_plain(name, [](In in) { return std::vector{in.matrix()}; });
    add("top_k", [](In in) { return call_of("top_k", {in.matrix()}).set("k", int64_t{8}); });
    add_plain("add a row", [](In in) { return std::vector{in.matrix(), in.values({kWidth})}; });
    add_plain("add a column", [](In in) { return std::vector{in.matrix(), in.values({in.rows, 1})}; });
    add_plain("add a number", [](In in) { return std::vector{in.matrix(), Tensor::number(2)}; });
    add_plain("clip", [](In in) { return std::vector{in.matrix(), Tensor::number(0.8), Tensor::number(1.2)}; });
    add_plain("where", [](In in) { return std::vector{less(in.matrix(), 1), in.matrix(), in.matrix()}; });
  }

  void add_indexing() {
    using In = const Inputs&;
    constexpr int64_t kBins = 256;
    const auto edges = [](In in) { return linspace(0.5, 1.5, kBins + 1, {.dtype = in.dtype, .device = in.device}); };
    for (const char* name : {"put_along_axis", "scatter_add"}) {
      add_plain(name, [](In in) {
        return std::vector{in.matrix(), in.integers({in.rows, kWidth}, kWidth), in.matrix()};
      });
    }
    add("bincount", [](In in) {
      return call_of("bincount", {in.integers({in.rows * kWidth}, kBins)}).set("length", int64_t{kBins});
    });
    add_plain("searchsorted", [=](In in) { return std::vector{edges(in), in.matrix()}; });
    add_plain("histogram", [=](In in) { return std::vector{in.matrix(), edges(in)}; });
    add_plain("quantile", [](In in) { return std::vector{in.matrix(), Tensor::number(0.5)}; });
  }

  /// Elementwise operators promote their first input, and reductions can keep their axes.
  void add_from_schemas() {
    for (const Schema* schema : operators()) {
      const std::string name(schema->name);
      const auto has = [&](std::string_view field) {
        return std::any_of(schema->fields.begin(), schema->fields.end(),
                           [&](const Field& each) { return each.name == field; });
      };
      if ((has("keepdims") && name != "quantile") || has("include_initial")) add_reduction(name);
      if (!schema->fields[0].takes_number || name == "clip") continue;
      add_plain(name, [schema](const Inputs& in) {
        std::vector<Tensor> inputs(std::ranges::count(schema->fields, FieldKind::input, &Field::kind));
        for (Tensor& x : inputs)
          x = schema->fields[0].dtypes.contains(in.dtype) ? in.matrix() : in.integers({in.rows, kWidth}, 100);
        return inputs;
      });
    }
  }

  void add_reduction(const std::string& name) {
    const bool takes_several = Call(name).field("axis").kind == FieldKind::ints;
    if (!name.starts_with("cumulative_")) add_plain(name, [](const Inputs& in) { return std::vector{in.matrix()}; });
    for (const int64_t axis : {1, 0}) {
      add(name + (axis == 1 ? " of rows" : " of columns"), [=](const Inputs& in) {
        Call call = call_of(name, {in.matrix()});
        return takes_several ? call.set("axis", Shape{axis}) : call.set("axis", axis);
      });
    }
  }

  void add_creation() {
    const auto add_source = [&](const char* name, const std::function<void(Call&, int64_t)>& describe) {
      add(name, [=](const Inputs& in) {
        Call call = Call(name).set("dtype", in.dtype).set("device", in.device);
        describe(call, in.rows);
        return call;
      });
    };
    for (const char* name : {"zeros", "ones", "uniform", "normal", "randn"}) {
      add_source(name, [](Call& call, int64_t rows) { call.set("shape", Shape{rows, kWidth}); });
    }
    add_source("full", [](Call& call, int64_t rows) {
      call.set("shape", Shape{rows, kWidth}).set("fill_value", Scalar(2));
    });
    add_source("arange", [](Call& call, int64_t rows) { call.set("start", Scalar(rows * kWidth)); });
    add_source("linspace",
               [](Call& call, int64_t rows) { call.set("start", 0.0).set("stop", 1.0).set("num", rows * kWidth); });
    add("randint", [](const Inputs& in) {
      return Call("randint")
          .set("low", int64_t{0})
          .set("high", int64_t{100})
          .set("shape", Shape{in.rows, kWidth})
          .set("device", in.device);
    });
    add("permutation",
        [](const Inputs& in) { return Call("permutation").set("n", in.rows * kWidth).set("device", in.device); });
    add_source("eye", [](Call& call, int64_t rows) { call.set("n_rows", rows).set("n_cols", kWidth); });
  }

  /// A layer of Qwen3.5, for a prompt in one run and for a decode step. Only a run's last token stores its state.
  void add_recurrent() {
    using In = const Inputs&;
    constexpr int64_t kTaps = 4;
    const int64_t prompt = in_.rows / 8;
    for (const auto& [run_count, run_length] : {std::pair{int64_t{1}, prompt}, std::pair{prompt / 4, int64_t{1}}}) {
      const int64_t runs = run_count;
      const int64_t tokens = run_count * run_length;
      const auto with_runs = [=](In in, std::vector<Tensor> tensors) {
        const Tensor to_slots = arange(runs, runs + tokens, 1, {.device = in.device});
        tensors.push_back(arange(0, tokens + 1, tokens / runs, {.device = in.device}));
        tensors.push_back(arange(runs, {}, 1, {.device = in.device}));
        tensors.push_back(runs > 1 ? to_slots : where(equal(to_slots, tokens), Tensor::number(1), Tensor::number(-1)));
        return tensors;
      };
      const std::string sizes = fmt::format("{} runs of {}", runs, run_length);
      add_plain("causal_conv " + sizes, [=](In in) {
        return with_runs(in, {in.floats({tokens, 2 * kWidth}), in.values({2 * kWidth, kTaps}, DType::f32),
                              in.values({2 * runs, kTaps - 1, 2 * kWidth}, DType::f32)});
      });
      add_plain("gated_delta_rule " + sizes, [=](In in) {
        const auto heads = [&](int64_t count) { return in.floats({tokens, count, kHeadDim}); };
        const Tensor of_heads = in.values({kHeads}, DType::f32);
        return with_runs(in, {heads(kHeads / 2), heads(kHeads / 2), heads(kHeads), in.floats({tokens, kHeads}),
                              in.floats({tokens, kHeads}), negative(of_heads), of_heads,
                              in.values({2 * runs, kHeads, kHeadDim, kHeadDim}, DType::f32)});
      });
    }
  }

  void add_experts() {
    using In = const Inputs&;
    constexpr int64_t kExperts = 8;
    constexpr int64_t kChosen = 2;
    add("moe_route", [](In in) {
      return call_of("moe_route", {in.floats({in.rows, 128})}).set("k", int64_t{kExperts});
    });
    add("moe_permute", [](In in) {
      const std::vector tensors{in.floats({in.rows, kWidth}), in.integers({in.rows, kChosen}, kExperts)};
      return call_of("moe_permute", tensors).set("experts", int64_t{kExperts});
    });
    add_plain("moe_unpermute", [](In in) {
      const Tensor route =
          arange(in.rows / kChosen * kChosen, {}, 1, {.device = in.device}).reshape({kChosen, -1}).swap_axes(0, 1);
      return std::vector{in.floats({in.rows, kWidth}), route.contiguous(), in.values(route.shape(), DType::f32)};
    });
    add_plain("moe_experts q4_k, 1 token", [](In in) {
      const Tensor ids = arange(kExperts, {}, 1, {.device = in.device}).reshape({1, kExperts});
      const int64_t hidden = (in.rows / 8 + 255) / 256 * 256;
      return std::vector{in.token().select(0, 0),
                         ids,
                         in.values({1, kExperts}, DType::f32),
                         in.weight(kExperts * hidden),
                         in.weight(kExperts * hidden),
                         pack(in.blocks({kExperts * kWidth, hidden}))};
    });
    add_plain("head_linear q4_k, 1 token", [](In in) {
      return std::vector{in.values({1, kExperts, kWidth}, DType::f32), in.weight(kExperts * in.rows)};
    });
    add_plain("grouped_matmul q4_k, 1 row each", [](In in) {
      return std::vector{in.values({kExperts, kWidth}, DType::f32), in.weight(kExperts * in.rows),
                         ones({kExperts}, {.dtype = DType::i32, .device = in.device})};
    });
  }

  /// On one rank, these show what an operator costs beyond its messages.
  void add_collectives() {
    using In = const Inputs&;
    constexpr int64_t kExperts = 8;
    constexpr int64_t kChosen = 2;
    for (const char* name : {"all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast"})
      add_plain(name, [](In in) { return std::vector{in.matrix()}; });
    const auto counts = [](In in, int64_t slots, int64_t each) { return full({slots}, each, {.device = in.device}); };
    add_plain("ragged_all_to_all", [=](In in) { return std::vector{in.matrix(), counts(in, 1, in.rows)}; });
    add("barrier", [](In in) { return Call("barrier").set("device", in.device); });
    const auto token = [](In in, int64_t width) { return in.values({1, width}, DType::f32); };
    for (const char* name : {"all_gather_matmul", "matmul_reduce_scatter"})
      add_plain(name, [=](In in) { return std::vector{token(in, kWidth), in.weight(in.rows)}; });
    for (const char* name : {"matmul_all_reduce", "matmul_all_reduce_add_rms_norm"})
      add_plain(name, [=](In in) { return std::vector{token(in, kWidth), in.weight(in.rows), token(in, in.rows)}; });
    for (const char* name : {"all_to_all_all_gather_batch_matmul", "batch_matmul_reduce_scatter_all_to_all"})
      add_plain(name, [](In in) {
        return std::vector{in.values({kExperts, 1, kWidth}, DType::f32), in.weight(kExperts * in.rows)};
      });
    for (const char* name : {"all_to_all_grouped_matmul", "grouped_matmul_all_to_all"})
      add_plain(name, [=](In in) {
        return std::vector{in.values({kExperts, kWidth}, DType::f32), in.weight(kExperts * in.rows),
                           counts(in, kExperts, 1)};
      });
    const auto choices = [](In in) { return in.integers({in.rows, kChosen}, kExperts); };
    add("moe_dispatch", [=](In in) {
      return call_of("moe_dispatch", {in.floats({in.rows, kWidth}), choices(in)}).set("experts", int64_t{kExperts});
    });
    const auto dispatched = [=](In in) {
      const auto [rows, received, route] = moe_dispatch(in.floats({in.rows, kWidth}), choices(in), kExperts);
      return std::vector{rows, route, in.values({in.rows, kChosen}, DType::f32), in.floats({in.rows, kWidth})};
    };
    for (const char* name : {"moe_combine", "moe_combine_add_rms_norm"}) add_plain(name, dispatched);
    add_plain("moe_update_expert", [=](In in) {
      return std::vector{choices(in), in.integers({kExperts, 2}, 2 * kExperts)};
    });
  }

  void add_products() {
    using In = const Inputs&;
    const int64_t side = in_.rows / (in_.device.is_cpu() ? 4 : 8);
    const auto cube = 2.0 * static_cast<double>(side * side * side);
    add_plain(
        "matmul",
        [side](In in) {
          return std::vector{in.values({side, side}), in.values({side, side})};
        },
        cube);
    add_plain(
        "matmul batched",
        [](In in) {
          return std::vector{in.values({in.rows / 8, 128, 128}), in.values({in.rows / 8, 128, 128})};
        },
        2.0 * static_cast<double>(in_.rows / 8 * 128 * 128 * 128));  // NOLINT(bugprone-integer-division)
    add_plain("matmul by a vector", [](In in) { return std::vector{in.matrix(), in.values({kWidth})}; });
    add_plain(
        "scaled_matmul",
        [side](In in) {
          const auto bytes = [&] { return in.integers({side, side}, 100, DType::i8); };
          return std::vector{bytes(), bytes().matrix_transpose(), in.values({side, 1}, DType::f32),
                             in.values({side}, DType::f32)};
        },
        cube);
    add_plain("linear dense, 1 row", [](In in) { return std::vector{in.token(), in.floats({in.rows, kWidth})}; });
    const int64_t prompt = in_.device.is_cpu() ? 64 : 512;
    for (const DTypeInfo& each : kDTypes) {
      const DType format = each.dtype;
      if (!is_block(format)) continue;
      add_plain(fmt::format("linear {}, 1 row", name(format)), [format](In in) {
        return std::vector{in.token(), in.weight(4 * in.rows, format)};
      });
      add_plain(
          fmt::format("linear {}, {} rows", name(format), prompt),
          [=](In in) {
            return std::vector{in.values({prompt, kWidth}, DType::f32), in.weight(in.rows / 2, format)};
          },
          static_cast<double>(prompt * in_.rows * kWidth));
    }
  }

  void add_weights() {
    using In = const Inputs&;
    add("quantize", [](In in) {
      return call_of("quantize", {in.floats({in.rows, kWidth})}).set("dtype", DType::q8_0);
    });
    add_plain("embedding", [](In in) { return std::vector{in.integers({in.rows}, in.rows), in.weight(in.rows)}; });
    for (const char* name : {"dequantize", "unpack"})
      add_plain(name, [](In in) { return std::vector{in.weight(in.rows)}; });
    for (const char* name : {"pack", "to_blocks"})
      add_plain(name, [](In in) { return std::vector{in.blocks({in.rows, kWidth})}; });
    add("from_blocks", [](In in) {
      return call_of("from_blocks", {to_blocks(in.blocks({in.rows, kWidth}))})
          .set("dtype", DType::q4_k)
          .set("shape", Shape{in.rows, kWidth});
    });
  }

  void add_layers() {
    using In = const Inputs&;
    for (const char* name : {"silu_mul", "sigmoid_mul", "add_relu"})
      add_plain(name, [](In in) { return std::vector{in.matrix(), in.matrix()}; });
    add_plain("gelu", [](In in) { return std::vector{in.matrix()}; });
    for (const char* name : {"bias_gelu", "rms_norm"})
      add_plain(name, [](In in) { return std::vector{in.matrix(), in.values({kWidth})}; });
    for (const char* name : {"add_rms_norm", "rms_norm_add"})
      add_plain(name, [](In in) { return std::vector{in.matrix(), in.matrix(), in.values({kWidth})}; });
    add_plain("layer_norm", [](In in) { return std::vector{in.matrix(), in.values({kWidth}), in.values({kWidth})}; });
    add_plain("rope", [](In in) { return std::vector{in.floats({in.rows, kHeads, kHeadDim})}; });
    const int64_t tokens = in_.rows / 8;
    add(
        fmt::format("attention causal, {} tokens", tokens),
        [tokens](In in) {
          const auto heads = [&](int64_t count) { return in.floats({1, count, tokens, kHeadDim}); };
          return call_of("attention", {heads(kHeads), heads(kKeyHeads), heads(kKeyHeads)}).set("causal", true);
        },
        2.0 * static_cast<double>(tokens * tokens * kWidth));
    add_plain("paged_attention", [](In in) {
      return std::vector{in.token().reshape({1, 1, kHeads, kHeadDim}), in.cache(), in.cache(), in.page_table(),
                         in.positions(1)};
    });
    add_plain("write_cache", [](In in) {
      return std::vector{in.floats({1, in.rows, kKeyHeads, kHeadDim}), in.cache(), in.page_table(),
                         in.positions(in.rows)};
    });
    add(
        "norm_qkv_rope",
        [](In in) {
          return call_of("norm_qkv_rope",
                         {in.token(), in.norm_weight(), in.weight(kWidth), in.weight(kKeyHeads * kHeadDim),
                          in.weight(kKeyHeads * kHeadDim), in.cache(), in.cache(), in.page_table(), in.positions(1),
                          in.values({kHeadDim / 2}, DType::f32)});
        },
        0, Tensor::describe({kWidth + 2 * kKeyHeads * kHeadDim, kWidth}, DType::q4_k).bytes());
    add_plain("latent_rope", [](In in) {
      return std::vector{in.values({1, 1, kKeyHeads, kHeadDim / 4}, DType::f32),
                         in.values({1, 1, kHeadDim}, DType::f32),
                         in.values({kHeadDim - kHeadDim / 4}, DType::f32),
                         in.cache().slice(1, 0, 1),
                         in.page_table(),
                         in.positions(1),
                         in.values({kHeadDim / 8}, DType::f32)};
    });
    add_plain("linear_add", [](In in) {
      return std::vector{in.token(), in.weight(4 * in.rows), in.values({1, 1, 4 * in.rows}, DType::f32)};
    });
    add_plain("norm_gate_up", [](In in) {
      return std::vector{in.token(), in.norm_weight(), in.weight(2 * in.rows), in.weight(2 * in.rows)};
    });
    add_plain("norm_linear", [](In in) { return std::vector{in.token(), in.norm_weight(), in.weight(4 * in.rows)}; });
    add(
        "norm_linears",
        [](In in) {
          return call_of("norm_linears", {in.token(), in.norm_weight()})
              .set("weights", std::vector{in.weight(3 * in.rows), in.weight(in.rows)});
        },
        0, Tensor::describe({4 * in_.rows, kWidth}, DType::q4_k).bytes());
    add_plain("sample", [](In in) { return std::vector{in.floats({in.rows / 32, 32 * kWidth})}; });
  }

  Inputs in_;
  std::vector<Case> cases_;
};

}  // namespace

std::vector<Case> operator_cases(Device device, DType dtype, int64_t rows) {
  return Cases({device, dtype, rows}).all();
}

}  // namespace frit::cli
