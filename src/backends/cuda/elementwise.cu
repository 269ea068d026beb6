// The elementwise engine. Where lines are dense and aligned, a thread owns eight elements and each function has a
// kernel of its own. Every other layout shares one kernel with a thread for each element.
#include "cuda/elementwise.hpp"

#include "cuda/octet.cuh"

namespace frit::cuda {
namespace {

using shared::Function;
using shared::kMaxOperands;

__device__ float times_sigmoid(float x, float argument) { return x / (1 + expf(-argument)); }
__device__ float maximum(float a, float b) { return a != a || a > b ? a : b; }
__device__ float gelu(float x) { return x * (0.5F * erfcf(x * -0.70710678F)); }
__device__ float gelu_tanh(float x) { return times_sigmoid(x, x * (shared::kGeluLinear + shared::kGeluCubic * x * x)); }

__device__ __forceinline__ float apply(Function function, float a, float b, float c) {
  switch (function) {
    case Function::identity: return a;
    case Function::exp: return expf(a);
    case Function::tanh: return tanhf(a);
    case Function::erf: return erff(a);
    case Function::rsqrt: return rsqrtf(a);
    case Function::sin: return sinf(a);
    case Function::cos: return cosf(a);
    case Function::sigmoid: return times_sigmoid(1, a);
    case Function::gelu: return gelu(a);
    case Function::gelu_tanh: return gelu_tanh(a);
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::divide: return a / b;
    case Function::pow: return powf(a, b);
    case Function::maximum: return maximum(a, b);
    case Function::less: return a < b;
    case Function::silu_mul: return times_sigmoid(a, a) * b;
    case Function::add_relu: return maximum(a + b, 0);
    case Function::bias_gelu: return gelu(a + b);
    case Function::bias_gelu_tanh: return gelu_tanh(a + b);
    case Function::where: return a != 0 ? b : c;
  }
  return a;
}

struct Operands {
  shared::Walk walk;
  Floats first[kMaxOperands];

  __device__ void locate(int64_t element, Floats (&at)[kMaxOperands]) const {
    const int64_t line = walk.lines == 1 ? 0 : quotient(element, walk.sizes[0]);
    int64_t offsets[kMaxOperands];
    walk.locate(line, element - line * walk.sizes[0], offsets);
    for (int k = 0; k < kMaxOperands; ++k) at[k] = {first[k].data + offsets[k], first[k].dtype};
  }
};

template <Function kFunction>
struct MapOctet : Operands {
  __device__ void operator()(int64_t i) const {
    Floats at[kMaxOperands];
    locate(i * kOctet, at);
    const RawOctet raw_a(at[1]);
    const RawOctet raw_b = shared::arity(kFunction) > 1 ? RawOctet(at[2]) : RawOctet();
    Octet a = raw_a.as(at[1].dtype);
    const Octet b = raw_b.as(at[2].dtype);
#pragma unroll
    for (int k = 0; k < kOctet; ++k) a[k] = apply(kFunction, a[k], b[k], 0);
    store_octet(at[0], a);
  }
};

struct MapElement : Operands {
  Function function;

  __device__ void operator()(int64_t i) const {
    Floats at[kMaxOperands];
    locate(i, at);
    const auto input = [&](int k) { return k <= shared::arity(function) ? at[k][0] : 0; };
    at[0].set(0, apply(function, input(1), input(2), input(3)));
  }
};

bool moves_in_octets(const shared::Map& map, const shared::Walk& walk) {
  bool fits = walk.sizes[0] % kOctet == 0;
  for (int k = 0; k < map.count(); ++k) {
    const Tensor& x = map.operands[k];
    uintptr_t bits = ops::address_bits(x);
    for (int axis = 1; axis < walk.rank; ++axis) bits |= walk.byte_strides[k][axis];
    fits =
        fits && is_float(x.dtype()) && walk.byte_strides[k][0] == info(x.dtype()).bytes && bits % kOctetAlignment == 0;
  }
  return fits;
}

template <int... kAll>
void launch_octets(const Run& run, Function function, int64_t count, const Operands& operands,
                   std::integer_sequence<int, kAll...>) {
  ((function == Function{kAll} ? Loop::launch(run, count, MapOctet<Function{kAll}>{operands}) : void()), ...);
}

const shared::ElementwiseRegistration registration(kernels(), plan_map);

}  // namespace

void plan_map(const shared::Map& map, PlanBuilder& plan) {
  const shared::Walk walk = map.walk();
  plan.launch([map, walk, octets = moves_in_octets(map, walk)](const Run& run) {
    Operands operands{walk, {}};
    for (int k = 0; k < map.count(); ++k) operands.first[k] = shared::floats(run, map.operands[k]);
    const int64_t count = walk.lines * walk.sizes[0];
    if (!octets) return Loop::launch(run, count, MapElement{operands, map.function});
    // `where` is the last function, and its boolean operand keeps it from coming here.
    launch_octets(run, map.function, count / kOctet, operands,
                  std::make_integer_sequence<int, shared::kFunctions - 1>());
  });
}

}  // namespace frit::cuda
