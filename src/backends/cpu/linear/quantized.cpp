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

void plan_rows(const shared::LookupCall& call, PlanBuilder& plan) {
  const Workers workers(plan, call.y.size(0), is_block(call.table.dtype()) ? 2 * call.y.size(1) : 0);
  plan.launch([=](const Run& run) {
    const shared::Indices ids = shared::indices(run, call.ids);
    for_each_item(call.y.size(0), call.y.size(1), workers.count(), [&](int64_t i, int worker) {
      const int64_t row = ids ? ids[i] : i;
      if (!shared::faults(run).check(row, call.table.size(0), call.fault)) return;
      fetch_row(run, call.table, row, workers.scratch(run, worker), shared::rows(run, call.y)[i]);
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
  static void launch(const Run& /*run*/, int64_t count, const shared::Encoding& encode) {
    for_each_item(count, encode.values, thread_count(), [&](int64_t block, int) { encode(block); });
  }
};

const Kernel<ops::Quantize> quantize(shared::kWrittenBlocks, shared::plan_quantize<BlockLoop>);
const Kernel<ops::Dequantize> dequantize(shared::kBlocks, shared::plan_lookup<ops::Dequantize, plan_rows>);
const Kernel<ops::Embedding> embedding(shared::kWeights, shared::plan_lookup<ops::Embedding, plan_rows>);
const Kernel<ops::Pack> pack(shared::kWeights, shared::plan_pack<plan_layout_change>);
const Kernel<ops::Unpack> unpack(shared::kWeights, shared::plan_unpack<plan_layout_change>);

}  // namespace
}  // namespace frit::cpu
