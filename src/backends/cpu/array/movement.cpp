// Creation and gathers.
#include "cpu/array/transfer.hpp"
#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"
#include "cpu/vector/sources.hpp"
#include "kernels/array/gather.hpp"

namespace frit::cpu {
namespace {

void plan_source(const kernels::SourceCall& call, const Tensor& y, PlanBuilder& plan) {
  const DType lane =
      std::visit([]<class Source>(const Source&) { return dtype_of<typename Source::Lane>(); }, call.source);
  plan.launch([=](const Run& run) {
    const kernels::AnySource source = call.bind(run);
    const int64_t group = 16 / info(lane).bytes;
    for_each_item(ceil_div(y.size(0), kTileElements), kTileElements, thread_count(), [&](int64_t tile, int) {
      const int64_t count = std::min(kTileElements, y.size(0) - tile * kTileElements);
      TileBuffer values;
      fill_groups(source, tile * kTileElements / group, ceil_div(count, group), values.bytes);
      transfer(Grid::dense(values.bytes, lane), Grid::dense(run.data(y), y.dtype()).at(0, tile * kTileElements), 1,
               count);
    });
  });
}

template <class Word>
void take_stretch(const kernels::Taking& take, int64_t line, int64_t first, int64_t count) {
  int64_t at[3];
  take.walk.locate(line, first, at);
  const auto step = [&](int k) { return take.walk.byte_strides[k][0]; };
  if (take.takes_runs(sizeof(Word))) {
    auto index = kernels::load_as<int64_t>(take.index_dtype, take.indices + at[2]);
    if (take.resolve(index)) {
      std::memcpy(take.y + at[0], take.x + at[1] + index * take.byte_stride, count * sizeof(Word));
    } else {
      std::memset(take.y + at[0], 0, count * sizeof(Word));
    }
    return;
  }
  TileBuffer buffer;
  const auto* indices =
      read_line<int64_t>({const_cast<std::byte*>(take.indices) + at[2], take.index_dtype, step(2)}, count, buffer);
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = indices[i];
    Word word = 0;
    if (take.resolve(index)) word = kernels::load<Word>(take.x + at[1] + i * step(1) + index * take.byte_stride);
    kernels::store(take.y + at[0] + i * step(0), word);
  }
}

bool plan_take(const ops::TakeAlongAxis& op, PlanBuilder& plan) {
  const auto stretch =
      kernels::with_element(op.y.dtype(), []<class T>(T) { return &take_stretch<kernels::Bits<sizeof(T)>>; });
  plan.launch([op, stretch](const Run& run) {
    const kernels::Taking take = kernels::bind_taking(run, op);
    const int64_t length = take.walk.sizes[0];
    const int64_t width = std::min(length, take.takes_runs(info(op.y.dtype()).bytes) ? kTaskElements : kTileElements);
    const int64_t across = ceil_div(length, width);
    for_each_item(take.walk.lines * across, width, thread_count(), [&](int64_t item, int) {
      const int64_t first = item % across * width;
      stretch(take, item / across, first, std::min(width, length - first));
    });
  });
  return true;
}

/// What `CachedRow::set` does, for a row that is already f16, where what was beyond the range has become an infinity.
void replace_infinities_with_nan(std::byte* halves, int64_t count) {
  constexpr uint16_t kMagnitude = 0x7FFF;
  constexpr uint16_t kInfinity = 0x7C00;
  constexpr uint16_t kNan = 0x7E00;
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = kernels::load<uint16_t>(halves + 2 * i);
    kernels::store(halves + 2 * i, (bits & kMagnitude) == kInfinity ? kNan : bits);
  }
}

/// A head at a time, where the shared loop would go an element at a time.
struct CacheLoop {
  static void launch(const Run& /*run*/, int64_t count, const kernels::CacheWrite& write) {
    const int64_t width = write.heads * write.dim;
    for_each_item(count / width, width, thread_count(), [&](int64_t token, int) {
      const kernels::Slot slot = write.paging.slot_to_write(token / write.tokens, write.positions[token]);
      for (int64_t head = 0; slot.page >= 0 && head < write.heads; ++head) {
        const kernels::CachedRow cached = write.cache.at(slot, head);
        const Floats x = write.x + (token * width + head * write.dim);
        if (cached.dtype == DType::f8_e4m3) {
          convert_run(x.dtype, x.data, write.dim, cached.dtype, cached.data);
        } else {
          convert_row(x, write.dim, cached.floats());
        }
        if (cached.dtype == DType::f16) replace_infinities_with_nan(cached.data, write.dim);
      }
    });
  }
};

const kernels::SourceRegistration sources(kernel_table(), plan_source);
const Kernel<ops::TakeAlongAxis> take_along_axis(kStorable, plan_take);
const Kernel<ops::WriteCache> write_cache(kFloats, kernels::plan_write_cache<CacheLoop>);

}  // namespace
}  // namespace frit::cpu
