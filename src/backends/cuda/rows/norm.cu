// The norms and softmax. A block owns a row and keeps it in registers, a few pieces in each thread, so that it is read
// once. What a very wide row has beyond that is read again on each pass. Nothing is written before the last pass, so
// any output may be an input.
#include "kernels/norm.hpp"

#include <bit>

#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

constexpr int kMaxThreads = 1024;

/// A piece is a vector of eight where the layout allows it, and otherwise one element. Rows of a 16-bit dtype with no
/// residual have kernels of their own, whose threads hold twice as much: it takes that many loads in flight to keep
/// memory busy.
template <int kValues, DType kNarrow = DType::f32>
struct Pieces {
  static constexpr int kSize = kValues;
  static constexpr bool kIsNarrow = kNarrow != DType::f32;
  static constexpr int kHeld = kIsNarrow ? 4 : 2;

  /// Tells the compiler the dtype of an input or output row.
  __device__ static Floats typed(Floats row) { return {row.data, kIsNarrow ? kNarrow : row.dtype}; }
  __device__ static RawVec8 fetch(Floats at) {
    if (kSize == kVec8) return RawVec8(at);
    RawVec8 raw;
    raw.low.x = __float_as_uint(at[0]);
    return raw;
  }
  __device__ static Vec8 convert(const RawVec8& raw, DType dtype) {
    return raw.as(kSize == kVec8 ? dtype : DType::f32);
  }
  __device__ static Vec8 load(Floats at) { return convert(fetch(at), at.dtype); }
  __device__ static void store(Floats at, const Vec8& x) { kSize == kVec8 ? store_vec8(at, x) : at.set(0, x[0]); }
};

/// A thread's share of `x + residual`.
template <class Piece>
class HeldRow {
 public:
  static constexpr int kSize = Piece::kSize;
  static constexpr int kHeld = Piece::kHeld;

  __device__ HeldRow(Floats x, Floats residual, int64_t width)
      : x_(Piece::typed(x)), residual_(Piece::kIsNarrow ? Floats{} : residual), width_(width) {
    RawVec8 raw[kHeld][2];
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      if (column(k) < width) fetch(column(k), raw[k]);
    }
#pragma unroll
    for (int k = 0; k < kHeld; ++k) held_[k] = combine(raw[k]);
  }

  /// Calls `visit(column, values)` for each of this thread's pieces.
  __device__ void for_each_piece(const auto& visit) const {
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      if (column(k) < width_) visit(column(k), held_[k]);
    }
#pragma unroll 1
    for (int64_t k = kHeld; !Piece::kIsNarrow && column(k) < width_; ++k) {
      RawVec8 raw[2];
      fetch(column(k), raw);
      visit(column(k), combine(raw));
    }
  }

  /// Combines `term(value)` over the whole row.
  __device__ float reduce(float start, const auto& combiner, const auto& term) const {
    for_each_piece([&](int64_t, const Vec8& values) {
      for (int i = 0; i < kSize; ++i) start = combiner(start, term(values[i]));
    });
    return reduce_block(start, combiner);
  }

 private:
  __device__ static int64_t column(int64_t k) { return (k * blockDim.x + threadIdx.x) * kSize; }

  __device__ void fetch(int64_t at, RawVec8 (&raw)[2]) const {
    raw[0] = Piece::fetch(x_ + at);
    if (residual_) raw[1] = Piece::fetch(residual_ + at);
  }

  __device__ Vec8 combine(const RawVec8 (&raw)[2]) const {
    Vec8 sum = Piece::convert(raw[0], x_.dtype);
    if (residual_) {
      const Vec8 other = Piece::convert(raw[1], x_.dtype);
      for (int i = 0; i < kSize; ++i) sum[i] += other[i];
    }
    return sum;
  }

  Floats x_;
  Floats residual_;
  int64_t width_;
  Vec8 held_[kHeld];
};

struct Norm {
  Rows x;
  Rows residual;
  Floats weight;
  Rows bias;
  Rows y;
  Rows sum;
  int64_t rows;
  int64_t width;
  float eps;
  bool centred;
};

template <class Piece>
__global__ __launch_bounds__(kMaxThreads) void normalise(const __grid_constant__ Norm n) {
  constexpr int kSize = Piece::kSize;
  wait_for_previous_grid();
  for (int64_t row = blockIdx.x; row < n.rows; row += gridDim.x) {
    const HeldRow<Piece> x(n.x[row], n.residual[row], n.width);
    const float centre = n.centred ? x.reduce(0, Add(), [](float value) { return value; }) / n.width : 0;
    const float squares = x.reduce(0, Add(), [=](float value) { return (value - centre) * (value - centre); });
    const float scale = rsqrtf(squares / n.width + n.eps);
    x.for_each_piece([&](int64_t column, Vec8 values) {
      if (!Piece::kIsNarrow && n.sum) Piece::store(n.sum[row] + column, values);
      for (int i = 0; i < kSize; ++i) values[i] = (values[i] - centre) * scale;
      if (n.weight) {
        const Vec8 weights = Piece::load(n.weight + column);
        for (int i = 0; i < kSize; ++i) values[i] = __fmul_rn(values[i], weights[i]);
      }
      if (n.bias) {
        const Vec8 biases = Piece::load(n.bias[row] + column);
        for (int i = 0; i < kSize; ++i) values[i] += biases[i];
      }
      Piece::store(Piece::typed(n.y[row]) + column, values);
    });
  }
}

/// The same bits as `normalise` gives, for an RMS norm of a few rows in f32. All of a thread's loads start together.
__global__ __launch_bounds__(kMaxThreads / 2, 2) void normalise_few(const __grid_constant__ Norm n) {
  constexpr int kHeld = Pieces<kVec8>::kHeld;
  const auto column = [](int k) { return (k * blockDim.x + threadIdx.x) * kVec8; };
  warm_up(n);
  trigger_next_launch();
  if (blockIdx.x == 0 && threadIdx.x == 0) prefetch(n.weight.data, n.width * sizeof(float));
  grid_dependency_sync();
  if (blockIdx.x >= n.rows) return;
  Vec8 held[3][kHeld] = {};
  auto& [x, weights, biases] = held;
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    const auto load = [&](Floats row) { return load_vec8(Floats{row.data} + column(k)); };
    if (column(k) >= n.width) continue;
    x[k] = load(n.x[blockIdx.x]), weights[k] = load(n.weight);
    if (n.bias) biases[k] = load(n.bias[blockIdx.x]);
  }
  float squares = 0;
#pragma unroll
  for (int i = 0; i < kHeld * kVec8; ++i) squares = fmaf(x[i / kVec8][i % kVec8], x[i / kVec8][i % kVec8], squares);
  const float scale = rsqrtf(reduce_block(squares, Add()) / n.width + n.eps);
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    for (int i = 0; i < kVec8; ++i)
      x[k][i] = __fmul_rn(x[k][i] * scale, weights[k][i]) + (n.bias ? biases[k][i] : -0.0F);
    if (column(k) < n.width) store_vec8(Floats{n.y[blockIdx.x].data} + column(k), x[k]);
  }
}

template <class Piece>
__global__ __launch_bounds__(kMaxThreads) void soften(const __grid_constant__ Norm n) {
  wait_for_previous_grid();
  for (int64_t row = blockIdx.x; row < n.rows; row += gridDim.x) {
    const HeldRow<Piece> x(n.x[row], {}, n.width);
    const float top = x.reduce(-kInfinity, Larger(), [](float value) { return value; });
    const float scale = 1 / x.reduce(0, Add(), [=](float value) { return expf(value - top); });
    x.for_each_piece([&](int64_t column, Vec8 values) {
      for (int i = 0; i < Piece::kSize; ++i) values[i] = expf(values[i] - top) * scale;
      Piece::store(Piece::typed(n.y[row]) + column, values);
    });
  }
}

Norm bind(const Run& run, const kernels::NormCall& call) {
  using kernels::rows;
  return {rows(run, call.x),   rows(run, call.residual), kernels::floats(run, call.weight),
          call.bias_rows(run), rows(run, call.y),        rows(run, call.sum),
          call.x.size(0),      call.x.size(1),           call.eps,
          call.centred};
}

bool has_vectors(const kernels::NormCall& call) {
  const std::array tensors{&call.x, &call.residual, &call.weight, &call.bias, &call.y, &call.sum};
  return std::all_of(tensors.begin(), tensors.end(), [](const Tensor* x) { return fits_vec8(*x); });
}

template <class Piece>
int threads_for(int64_t width) {
  return std::clamp<uint64_t>(std::bit_ceil(uint64_t(ceil_div(width, Piece::kHeld * Piece::kSize))), kWarp,
                              kMaxThreads);
}

/// `kernel_for` gives the kernel for a kind of piece.
void plan_with(const kernels::NormCall& call, PlanBuilder& plan, const auto& kernel_for) {
  const DType dtype = call.x.dtype();
  const int64_t width = call.x.size(1);
  const auto choose = [&]<class Piece>(Piece piece) { return std::pair(kernel_for(piece), threads_for<Piece>(width)); };
  using Halves = Pieces<kVec8, DType::f16>;
  const bool is_narrow = dtype != DType::f32 && !call.residual && width <= kMaxThreads * Halves::kHeld * kVec8;
  const auto [kernel, threads] = !has_vectors(call)    ? choose(Pieces<1>())
                                 : !is_narrow          ? choose(Pieces<kVec8>())
                                 : dtype == DType::f16 ? choose(Halves())
                                                       : choose(Pieces<kVec8, DType::bf16>());
  const Grid grid{.blocks = call.x.size(0), .threads = threads, .may_be_padded = threads < kMaxThreads};
  plan.launch([call, kernel = kernel, grid](const Run& run) { launch(run, kernel, grid, bind(run, call)); });
}

void plan_rows(const kernels::NormCall& call, PlanBuilder& plan) {
  const Grid grid{
      .blocks = call.x.size(0), .threads = threads_for<Pieces<kVec8>>(call.x.size(1)), .may_be_padded = true};
  const bool is_plain =
      call.x.dtype() == DType::f32 && call.weight && !call.residual && !call.centred && has_vectors(call);
  if (!is_plain || grid.threads == kMaxThreads || grid.blocks > Gpu::of(plan).multiprocessors())
    return plan_with(call, plan, [](auto piece) { return &normalise<decltype(piece)>; });
  plan.launch([=](const Run& run) { launch(run, normalise_few, grid, bind(run, call)); });
}

bool plan_softmax(const ops::Softmax& op, PlanBuilder& plan) {
  plan_with(kernels::softmax_rows(op, plan), plan, [](auto piece) { return &soften<decltype(piece)>; });
  return true;
}

const Kernel<ops::RmsNorm> rms_norm(kFloats, kernels::plan_norm<ops::RmsNorm, plan_rows>);
const Kernel<ops::AddRmsNorm> add_rms_norm(kFloats, kernels::plan_norm<ops::AddRmsNorm, plan_rows>);
const Kernel<ops::RmsNormAdd> rms_norm_add(kFloats, kernels::plan_norm<ops::RmsNormAdd, plan_rows>);
const Kernel<ops::LayerNorm> layer_norm(kFloats, kernels::plan_norm<ops::LayerNorm, plan_rows>);
const Kernel<ops::Softmax> softmax(kFloats, plan_softmax);

}  // namespace
}  // namespace frit::cuda
