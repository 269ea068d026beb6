// The hand-written C functions of this family. An operator that a tailored build leaves out has no public header.
#include "core/c_api/bridge.hpp"
#include "frit/ops/quantized.hpp"

#if __has_include("frit/ops/pack.h")
#include "frit/ops/pack.h"

frit_status frit_pack(const frit_tensor* weight, frit_stream* stream, frit_tensor** packed) {
  return frit::c::made(packed, "packed", [&] {
    const frit::Tensor& matrix = frit::c::required(weight, "pack: weight").tensor;
    const frit::StreamScope scope(frit::c::stream_from_c(stream, matrix.device()));
    return frit::pack(matrix);
  });
}
#endif

#if __has_include("frit/ops/from_blocks.h")
#include "frit/inner/from_blocks.h"
#include "frit/ops/from_blocks.h"

frit_status frit_from_blocks_plan(const frit_tensor* raw_bytes, frit_tensor* weight, size_t* workspace_bytes,
                                  frit_plan** plan) {
  // The output tells the dtype and the shape. If it is missing, any dtype lets that be what is reported.
  const frit_dtype dtype = weight != nullptr ? frit_tensor_dtype(weight) : FRIT_Q8_0;
  return frit_from_blocks_inner_plan(raw_bytes, dtype, frit_tensor_shape(weight), weight, workspace_bytes, plan);
}
#endif
