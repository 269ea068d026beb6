// Creation, gathers and scatters.
#include "cuda/array/thread_tile.cuh"
#include "kernels/array/gather.hpp"
#include "kernels/array/scatter.hpp"
#include "kernels/array/sources.hpp"

namespace frit::cuda {
namespace {

/// A block owns a stretch of the output, and a thread one thread tile of that.
template <class Source>
__global__ __launch_bounds__(kTileThreads) void generate(Source source, const Layout layout, std::byte* y,
                                                         int64_t count) {
  using T = typename Source::Lane;
  const int64_t group = int64_t{blockIdx.x} * kGroups * kTileThreads + threadIdx.x;
  if constexpr (requires { source.seed; }) {
    if (source.seed.offset != nullptr) grid_dependency_sync();
    source.seed.value = kernels::resolved(source.seed);
  }
  T values[kThreadTileOf<T>];
  FRIT_UNROLL
  for (int g = 0; g < kGroups; ++g) source(group + g * kTileThreads, values + g * kGroupOf<T>);
  wait_for_previous_grid();
  ThreadTile<T>().template store<true>(values, layout, y + group * kGroupOf<T> * layout.bytes,
                                       Presence<T>::along(count - group * kGroupOf<T>, kGroupOf<T> * kTileThreads));
}

template <class Source>
void plan_with(const kernels::SourceCall& call, const Tensor& y, PlanBuilder& plan) {
  Layout layout(y.dtype(), Source::kGroup, info(y.dtype()).bytes, ops::address_bits(y));
  layout.group_step = layout.step * Source::kGroup * kTileThreads;
  plan.launch([=](const Run& run) {
    const int64_t blocks = ceil_div(y.size(0), kGroups * Source::kGroup * kTileThreads);
    launch(run, generate<Source>, {blocks, kTileThreads}, std::get<Source>(call.bind(run)), layout, run.data(y),
           y.size(0));
  });
}

void plan_source(const kernels::SourceCall& call, const Tensor& y, PlanBuilder& plan) {
  std::visit([&]<class Source>(const Source&) { plan_with<Source>(call, y, plan); }, call.source);
}

template <class Word>
struct TakeOne : kernels::Taking {
  __device__ void operator()(int64_t i) const {
    int64_t at[3];
    walk.locate(i, at);
    auto index = kernels::load_as<int64_t>(index_dtype, indices + at[2]);
    Word word{};
    if (resolve(index)) word = kernels::load<Word>(x + at[1] + index * byte_stride);
    kernels::store(y + at[0], word);
  }
};

void take(const Run& run, const ops::TakeAlongAxis& op) {
  kernels::Taking taking = kernels::bind_taking(run, op);
  kernels::Walk& walk = taking.walk;
  const int bytes = info(op.y.dtype()).bytes;
  const uintptr_t alignment = reinterpret_cast<uintptr_t>(taking.x) | reinterpret_cast<uintptr_t>(taking.y) |
                              stride_bits(walk, 0, 1) | stride_bits(walk, 1, 1) | taking.byte_stride |
                              walk.sizes[0] * bytes;
  const auto with = [&]<class Word>(Word) { Loop::launch(run, walk.elements(), TakeOne<Word>{taking}); };
  if (taking.takes_runs(bytes) && alignment % sizeof(uint4) == 0) {
    walk.sizes[0] /= sizeof(uint4) / bytes;
    walk.byte_strides[0][0] = walk.byte_strides[1][0] = sizeof(uint4);
    return with(uint4{});
  }
  if (bytes == 1) {
    with(uint8_t{});
  } else if (bytes == 2) {
    with(uint16_t{});
  } else if (bytes == 4) {
    with(uint32_t{});
  } else {
    with(uint64_t{});
  }
}

bool plan_take(const ops::TakeAlongAxis& op, PlanBuilder& plan) {
  plan.launch([op](const Run& run) { take(run, op); });
  return true;
}

struct PutOne : kernels::Putting {
  int bytes;

  __device__ void operator()(int64_t i) const {
    int64_t at[4];
    walk.locate(i, at);
    std::byte* to = place(at);
    if (to == nullptr || kernels::load<uint8_t>(superseded + at[3]) != 0) return;
    const std::byte* from = values + at[0];
    if (bytes == 1) kernels::store(to, kernels::load<uint8_t>(from));
    if (bytes == 2) kernels::store(to, kernels::load<uint16_t>(from));
    if (bytes == 4) kernels::store(to, kernels::load<uint32_t>(from));
    if (bytes == 8) kernels::store(to, kernels::load<uint64_t>(from));
  }
};

bool plan_put(const ops::PutAlongAxis& op, PlanBuilder& plan) {
  if (op.indices.elements() == 0) return true;
  plan.launch([call = kernels::put_in_any_order(op, plan)](const Run& run) {
    Loop::launch(run, call.values.elements(),
                 PutOne{kernels::bind_putting(run, call), info(call.target.dtype()).bytes});
  });
  return true;
}

const kernels::SourceRegistration sources(kernel_table(), plan_source);
const Kernel<ops::TakeAlongAxis> take_along_axis(kStorable, plan_take);
const Kernel<ops::PutAlongAxis> put_along_axis(kStorable, plan_put);
const Kernel<ops::WriteCache> write_cache(kFloats, kernels::plan_write_cache<Loop>);

}  // namespace

}  // namespace frit::cuda
