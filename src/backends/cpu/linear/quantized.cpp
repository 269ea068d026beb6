// Packing, unpacking and decoding weights. One thread owns a row, or a panel.
#include "cpu/linear/panel.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/rows.hpp"
#include "kernels/formats/lookup.hpp"
#include "kernels/formats/quantize.hpp"

namespace frit::cpu {
namespace {

void unpack_from(const Run& run, const Tensor& packed, int64_t row, std::byte* blocks) {
  const int inside = static_cast<int>(row % kPanelRows);
  unpack_row(packed.dtype(), run.data(packed) + (row - inside) * packed.byte_strides()[0], inside, packed.size(1),
             blocks);
}

/// `scratch` has room for two rows of f32.
void fetch_row(const Run& run, const Tensor& table, int64_t row, float* scratch, Floats y) {
  const int64_t width = table.size(1);
  std::byte* source = run.data(table) + row * table.byte_strides()[0];
  if (!is_block(table.dtype())) return convert_row({source, table.dtype()}, width, y);
  if (table.is_packed()) {
    source = reinterpret_cast<std::byte*>(scratch + width);
    unpack_from(run, table, row, source);
  }
  decode_row(table.dtype(), source, width, scratch);
  narrow(scratch, width, y);
}

void plan_rows(const kernels::LookupCall& call, PlanBuilder& plan) {
  const Workers workers(plan, call.y.size(0), is_block(call.table.dtype()) ? 2 * call.y.size(1) : 0);
  plan.launch([=](const Run& run) {
    const kernels::Indices ids = kernels::indices(run, call.ids);
    const kernels::Faults faults = kernels::faults(run);
    for_each_item(call.y.size(0), call.y.size(1), workers.count(), [&](int64_t i, int worker) {
      const int64_t row = ids ? ids[i] : i;
      const Floats y = kernels::rows(run, call.y)[i];
      if (faults.check(row, call.table.size(0), call.fault)) {
        fetch_row(run, call.table, row, workers.scratch(run, worker), y);
      } else {
        std::fill(y.data, (y + call.y.size(1)).data, std::byte{0});
      }
    });
  });
}

void plan_layout_change(const Tensor& from, const Tensor& to, PlanBuilder& plan) {
  plan.launch([=](const Run& run) {
    const int64_t rows = from.size(0);
    for_each_item(ceil_div(rows, kPanelRows), from.size(1), thread_count(), [&](int64_t panel, int) {
      const int64_t first = panel * kPanelRows;
      const int64_t count = std::min<int64_t>(kPanelRows, rows - first);
      const auto output = [&](int64_t row) { return run.data(to) + row * to.byte_strides()[0]; };
      if (to.is_packed()) {
        const int64_t stride = from.byte_strides()[0];
        return pack_panel(from.dtype(), run.data(from) + first * stride, stride, count, from.size(1), output(first));
      }
      for (int64_t row = first; row < first + count; ++row) unpack_from(run, from, row, output(row));
    });
  });
}

struct BlockLoop {
  static void launch(const Run& /*run*/, int64_t count, const kernels::Encoding& encode) {
    for_each_item(count, encode.values, thread_count(), [&](int64_t block, int) { encode(block); });
  }
};

const Kernel<ops::Quantize> quantize(kernels::kWrittenBlocks, kernels::plan_quantize<BlockLoop>);
const Kernel<ops::Dequantize> dequantize(kBlocks, kernels::plan_lookup<ops::Dequantize, plan_rows>);
const Kernel<ops::Embedding> embedding(kWeights, kernels::plan_lookup<ops::Embedding, plan_rows>);
const Kernel<ops::Pack> pack(kWeights, kernels::plan_pack<plan_layout_change>);
const Kernel<ops::Unpack> unpack(kWeights, kernels::plan_unpack<plan_layout_change>);

}  // namespace
}  // namespace frit::cpu
