// cuBLASLt is half a gigabyte, so it is opened only when a dense product is first planned.
#include "cuda/linear/blas.hpp"

#include <cublasLt.h>

#include <map>

#include "args/creation.hpp"
#include "kernels/formats/number.hpp"

namespace frit::cuda {
namespace {

constexpr size_t kMaxWorkspaceBytes = 32 << 20;
constexpr size_t kMaxCachedProducts = 1024;
constexpr int64_t kBestAlignment = 256;

void* find_function(const char* name) {
  static const ToolkitLibrary library(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
                                      "dense products on CUDA need");
  return library.function(name);
}

void check_status(cublasStatus_t status, const char* name) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::memory : ErrorKind::runtime, "{} failed with status {}", name,
       static_cast<int>(status));
}

#define FRIT_BLAS(function, ...)                                                                 \
  do {                                                                                           \
    static const auto found = reinterpret_cast<decltype(&(function))>(find_function(#function)); \
    check_status(found(__VA_ARGS__), #function);                                                 \
  } while (false)

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::i8: return CUDA_R_8I;
    case DType::i32: return CUDA_R_32I;
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

/// A batch of matrices as cuBLASLt sees it, in column-major order.
struct Operand {
  /// A row-major matrix is its own transpose in that order, so `y.T = b.T @ a.T` is what gets computed.
  explicit Operand(const Tensor& x) : transposed(!fits(x, 2, 1)), dtype(x.dtype()), batch_stride(x.stride(0)) {
    const int inner = transposed ? 1 : 2;
    rows = x.size(inner);
    columns = x.size(3 - inner);
    leading = columns > 1 ? x.stride(3 - inner) : rows;
    if (x.size(0) == 1) batch_stride = 0;
    const auto bits =
        static_cast<int64_t>(ops::address_bits(x)) | (leading | batch_stride) * info(dtype).bytes | kBestAlignment;
    alignment = static_cast<uint32_t>(bits & -bits);
  }

  static bool fits(const Tensor& x, int inner, int outer) {
    return (x.size(inner) == 1 || x.stride(inner) == 1) && x.stride(0) >= 0 &&
           (x.size(outer) == 1 || (x.stride(outer) >= x.size(inner) && x.stride(outer) <= INT32_MAX));
  }

  void describe(cublasLtMatrixLayoutOpaque_t& layout, int32_t batch) const {
    FRIT_BLAS(cublasLtMatrixLayoutInit_internal, &layout, sizeof layout, data_type(dtype), rows, columns, leading);
    FRIT_BLAS(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof batch);
    FRIT_BLAS(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride,
              sizeof batch_stride);
  }

  auto key() const { return std::tuple(transposed, dtype, rows, columns, leading, batch_stride, alignment); }

  bool transposed;
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride;
  uint32_t alignment;
};

enum class Rounding : uint8_t { none, tf32 };

/// The descriptors of one product, and the algorithm chosen for it.
struct Product {
  Product(cublasLtHandle_t blas, const std::array<Operand, 3>& operands, int32_t batch, Rounding rounding)
      : handle(blas) {
    const DType summed = is_float(operands[2].dtype) ? result_type(operands[2].dtype, DType::f32) : DType::i32;
    const cublasComputeType_t compute = rounding == Rounding::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                        : summed == DType::f32     ? CUBLAS_COMPUTE_32F
                                        : summed == DType::f64     ? CUBLAS_COMPUTE_64F
                                                                   : CUBLAS_COMPUTE_32I;
    one = kernels::element_bits(1, summed);
    FRIT_BLAS(cublasLtMatmulDescInit_internal, &operation, sizeof operation, compute, data_type(summed));
    for (const int i : {0, 1}) {
      const cublasOperation_t form = operands[i].transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
      FRIT_BLAS(cublasLtMatmulDescSetAttribute, &operation,
                i == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, &form, sizeof form);
    }
    for (const int i : {0, 1, 2}) operands[i].describe(layouts[i], batch);

    cublasLtMatmulPreferenceOpaque_t preference{};
    FRIT_BLAS(cublasLtMatmulPreferenceInit_internal, &preference, sizeof preference);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      FRIT_BLAS(cublasLtMatmulPreferenceSetAttribute, &preference, attribute, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
    // The other ways to split a sum add in the output's dtype, or in no fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, operands[0].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, operands[1].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, operands[2].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, operands[2].alignment);
    int count = 0;
    FRIT_BLAS(cublasLtMatmulAlgoGetHeuristic, handle, &operation, &layouts[0], &layouts[1], &layouts[2], &layouts[2],
              &preference, 1, &choice, &count);
    if (count == 0) fail(ErrorKind::runtime, "cuBLASLt has no algorithm for this product");
  }

  void launch(const void* b, const void* a, void* y, void* workspace, cudaStream_t stream, bool accumulates) {
    const uint64_t kept = accumulates ? one : 0;
    FRIT_BLAS(cublasLtMatmul, handle, &operation, &one, b, &layouts[0], a, &layouts[1], &kept, y, &layouts[2], y,
              &layouts[2], &choice.algo, workspace, choice.workspaceSize, stream);
  }

  cublasLtHandle_t handle;
  uint64_t one;  ///< in the type that is summed in
  cublasLtMatmulDescOpaque_t operation{};
  std::array<cublasLtMatrixLayoutOpaque_t, 3> layouts{};
  cublasLtMatmulHeuristicResult_t choice{};
};

std::shared_ptr<Product> find_product(const Gpu& gpu, const std::array<Operand, 3>& operands, int32_t batch,
                                      Rounding rounding) {
  const auto key = std::tuple(gpu.ordinal(), batch, rounding, operands[0].key(), operands[1].key(), operands[2].key());
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  static std::map<std::remove_const_t<decltype(key)>, std::shared_ptr<Product>> products;
  const std::lock_guard lock(mutex);
  if (const auto known = products.find(key); known != products.end()) return known->second;
  const DeviceGuard guard(gpu.ordinal());
  cublasLtHandle_t& handle = handles[gpu.ordinal()];
  if (handle == nullptr) FRIT_BLAS(cublasLtCreate, &handle);
  if (products.size() == kMaxCachedProducts) products.clear();
  return products.emplace(key, std::make_shared<Product>(handle, operands, batch, rounding)).first->second;
}

Tensor usable(PlanBuilder& plan, const Tensor& x) {
  if (Operand::fits(x, 2, 1) || Operand::fits(x, 1, 2)) return x;
  Tensor copy = plan.temporary(x.shape(), x.dtype());
  ops::copy_into(plan, x, copy);
  return copy;
}

void plan_rounded_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y, Rounding rounding,
                          bool accumulates = false) {
  if (a.size(2) == 0) {
    if (!accumulates) plan(ops::Zeros{.shape = y.shape(), .y = y});
    return;
  }
  require(std::max({y.size(0), y.size(1), y.size(2), a.size(2)}) <= INT32_MAX,
          "a product of {} and {} has an extent above cuBLASLt's limit of 2^31 - 1", a.shape(), b.shape());
  const PlanBuilder::Scope scope(plan);
  const Tensor left = usable(plan, a);
  const Tensor right = usable(plan, b);
  const bool direct = Operand::fits(y, 2, 1);
  const Tensor result = direct ? y : plan.temporary(y.shape(), y.dtype());
  if (accumulates && !direct) ops::copy_into(plan, y, result);
  const auto product = find_product(Gpu::of(plan), {Operand(right), Operand(left), Operand(result)},
                                    static_cast<int32_t>(y.size(0)), rounding);
  const Tensor workspace = plan.temporary({static_cast<int64_t>(product->choice.workspaceSize)}, DType::u8);
  plan.launch([=](const Run& run) {
    product->launch(run.data(right), run.data(left), run.data(result), run.data(workspace),
                    LaunchTarget::of(run).stream, accumulates);
  });
  if (!direct) ops::copy_into(plan, result, y);
}

}  // namespace

void plan_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  plan_rounded_product(plan, a, b, y, Rounding::none);
}

void plan_added_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  plan_rounded_product(plan, a, b, y, Rounding::none, /*accumulates=*/true);
}

void plan_tf32_product(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  plan_rounded_product(plan, a, b, y, Rounding::tf32);
}

}  // namespace frit::cuda
