// The elementwise engine. Each stretch is brought to dense f32 in the first-level cache, so one loop for each function
// serves every dtype and stride.
#include "cpu/elementwise.hpp"

#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

constexpr int64_t kStretch = 1024;

bool is_dense(DType dtype, int64_t byte_stride) { return dtype != DType::boolean && byte_stride == info(dtype).bytes; }

const float* read_stretch(DType dtype, std::byte* at, int64_t byte_stride, int64_t count, float* buffer) {
  if (is_dense(dtype, byte_stride)) return widened({at, dtype}, count, buffer);
  if (byte_stride == 0) {
    std::fill_n(buffer, count, shared::load_float(dtype, at));
  } else {
    for (int64_t i = 0; i < count; ++i) buffer[i] = shared::load_float(dtype, at + i * byte_stride);
  }
  return buffer;
}

void map_stretch(const Run& run, const shared::Map& map, const shared::Walk& walk, const int64_t* offsets,
                 int64_t count) {
  float buffers[shared::kMaxOperands][kStretch];
  const float* inputs[shared::kMaxOperands] = {};
  for (int k = 1; k < map.count(); ++k) {
    const Tensor& x = map.operands[k];
    inputs[k - 1] = read_stretch(x.dtype(), run.data(x) + offsets[k], walk.byte_strides[k][0], count, buffers[k]);
  }
  const Floats y{run.data(map.operands[0]) + offsets[0], map.operands[0].dtype()};
  const int64_t byte_stride = walk.byte_strides[0][0];
  const bool dense = is_dense(y.dtype, byte_stride);
  float* result = dense && y.dtype == DType::f32 ? reinterpret_cast<float*>(y.data) : buffers[0];
  map_row(map.function, inputs, count, result);
  if (dense) return narrow(result, count, y);
  for (int64_t i = 0; i < count; ++i) shared::store_float(y.dtype, y.data + i * byte_stride, result[i]);
}

const shared::ElementwiseRegistration registration(kernels(), plan_map);

}  // namespace

void plan_map(const shared::Map& map, PlanBuilder& plan) {
  plan.launch([map, walk = map.walk()](const Run& run) {
    for_each_stretch(walk, kStretch,
                     [&](const int64_t* offsets, int64_t count) { map_stretch(run, map, walk, offsets, count); });
  });
}

}  // namespace frit::cpu
