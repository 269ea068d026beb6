// argsort, through CUB's radix sort. Many rows are sorted as one, with the row's number above each key, so one long
// row and many short ones both fill the device.
#include "args/sorting.hpp"

#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/runtime/launch.cuh"
#include "kernels/array/order.hpp"
#include "kernels/array/walk.hpp"

namespace frit::cuda {
namespace {

/// Rows are sorted about this many elements at a time, which bounds the workspace.
constexpr int64_t kTileElements = int64_t{1} << 26;

struct Buffers {
  cub::DoubleBuffer<uint64_t> keys;
  cub::DoubleBuffer<uint32_t> places;

  cudaError_t sort(void* room, size_t& bytes, int64_t count, int bits, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(room, bytes, keys, places, static_cast<uint32_t>(count), 0, bits, stream);
  }
};

struct MakeKeys {
  const std::byte* x;
  DType bits_dtype;
  int bytes;
  kernels::Order<uint64_t> order;
  int64_t length;
  uint64_t* keys;
  uint32_t* places;

  __device__ void operator()(int64_t i) const {
    const uint64_t row = bytes < 8 ? kernels::quotient(i, length) << 8 * bytes : 0;
    keys[i] = row | order.key(kernels::load_as<uint64_t>(bits_dtype, x + i * bytes));
    places[i] = i;
  }
};

/// A 64-bit key has no room for the row, which takes a second pass.
struct MakeRowKeys {
  uint32_t length;
  uint64_t* keys;
  const uint32_t* places;

  __device__ void operator()(int64_t i) const { keys[i] = places[i] / length; }
};

struct StoreIndices {
  uint32_t length;
  const uint32_t* places;
  int64_t* y;

  __device__ void operator()(int64_t i) const { y[i] = places[i] % length; }
};

/// `x` and `y` are contiguous matrices.
void plan_tile(const Tensor& x, const Tensor& y, bool descending, PlanBuilder& plan) {
  const int64_t count = x.elements();
  const auto length = static_cast<uint32_t>(x.size(1));
  const int bytes = info(x.dtype()).bytes;
  const int row_bits = std::bit_width(static_cast<uint64_t>(x.size(0) - 1));
  const int bits = bytes < 8 ? 8 * bytes + row_bits : 64;
  size_t room_bytes = 0;
  const DeviceGuard guard(Gpu::of(plan).ordinal());
  check(Buffers().sort(nullptr, room_bytes, count, bits, nullptr), "plan a sort");
  const Tensor room = plan.temporary({static_cast<int64_t>(room_bytes)}, DType::u8);
  const Tensor keys = plan.temporary({count}, DType::u64);
  const Tensor places = plan.temporary({2, round_up(count, kWarp)}, DType::u32);
  plan.launch([=](const Run& run) {
    // The output is the second buffer of keys, until the last step.
    Buffers buffers{{run.data<uint64_t>(keys), run.data<uint64_t>(y)},
                    {run.data<uint32_t>(places), run.data<uint32_t>(places) + places.size(1)}};
    const auto sort = [&](int key_bits) {
      size_t given = room_bytes;
      check(buffers.sort(run.data(room), given, count, key_bits, LaunchTarget::of(run).stream), "sort");
    };
    Loop::launch(run, count,
                 MakeKeys{run.data(x),
                          kernels::bits_of(x.dtype()),
                          bytes,
                          {x.dtype(), descending},
                          length,
                          buffers.keys.Current(),
                          buffers.places.Current()});
    sort(bits);
    if (bytes == 8 && row_bits > 0) {
      Loop::launch(run, count, MakeRowKeys{length, buffers.keys.Current(), buffers.places.Current()});
      sort(row_bits);
    }
    Loop::launch(run, count, StoreIndices{length, buffers.places.Current(), run.data<int64_t>(y)});
  });
}

bool plan_argsort(const ops::Argsort& op, PlanBuilder& plan) {
  const Tensor x = ops::input_rows(plan, ops::contiguous(plan, ops::sortable(plan, op.x.swap_axes(op.axis, -1))));
  const Tensor y = ops::output_as(plan, op.y.swap_axes(op.axis, -1), {x.elements()}).try_reshape(x.shape());
  const int64_t tile = ceil_div(kTileElements, x.size(1));
  for (int64_t first = 0; first < x.size(0); first += tile) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(x.size(0), first + tile);
    plan_tile(x.slice(0, first, last), y.slice(0, first, last), op.descending, plan);
  }
  return true;
}

const Kernel<ops::Argsort> argsort(kElements, plan_argsort);

}  // namespace
}  // namespace frit::cuda
