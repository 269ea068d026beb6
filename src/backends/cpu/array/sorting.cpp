// Sorting. One thread owns a row, and sorts integer keys with Highway's vector quicksort. A key that has the element's
// index under it is unique, which makes the order stable.
#include "args/sorting.hpp"

#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

#include <utility>

#include "cpu/array/transfer.hpp"
#include "cpu/runtime/kernel.hpp"
#include "kernels/array/order.hpp"
#include "kernels/array/walk.hpp"

namespace frit::cpu {
namespace {

/// Below this share of a row, the first entries are found with a heap.
constexpr int64_t kFewShare = 32;
/// Most stretches of this length have nothing for the heap, which a vector loop can tell.
constexpr int64_t kGlance = 32;

/// Tensors whose last axis is the sorted one. Either output may be absent, and may be shorter than `x`.
struct Sorting {
  Tensor x;
  Tensor values;
  Tensor indices;
  bool descending;
};

struct Row {
  Grid values;
  Grid indices;
  int64_t length;
  int64_t wanted;
};

template <class Key>
void sort_keys(Key* keys, int64_t count) {
  // Without vector instructions, Highway's sort aborts.
  static const bool has_vectors = (hwy::SupportedTargets() & ~(HWY_SCALAR | HWY_EMU128)) != 0;
  if (!has_vectors) return std::sort(keys, keys + count);
  thread_local const hwy::Sorter sorter;
  sorter(keys, count, hwy::SortAscending());
}

template <class Key>
void sort_values(const Row& row, const kernels::Order<Key> order, const Key* bits, Key* keys) {
  for (int64_t i = 0; i < row.length; ++i) keys[i] = order.key(bits[i]);
  sort_keys(keys, row.length);
  // Zeros and NaNs have more than one pattern for a key, so theirs are taken from the input, in its order.
  const std::array shared_keys{order.key(0), order.key(order.all())};
  const std::array runs{std::equal_range(keys, keys + row.length, shared_keys[0]),
                        std::equal_range(keys, keys + row.length, shared_keys[1])};
  for (int64_t i = 0; i < row.length; ++i) keys[i] = order.bits(keys[i]);
  for (int k = 0; k < 2 && order.infinity != 0; ++k) {
    if (runs[k].first == runs[k].second) continue;
    std::copy_if(bits, bits + row.length, runs[k].first, [&](Key each) { return order.key(each) == shared_keys[k]; });
  }
  transfer(Grid::dense(keys, dtype_of<Key>()), row.values, 1, row.length);
}

template <class Key>
void sort_with_indices(const Row& row, const kernels::Order<Key> order, const Key* bits, void* scratch) {
  using Entry = std::conditional_t<sizeof(Key) == 4, uint64_t, __uint128_t>;
  auto* entries = static_cast<Entry*>(scratch);
  const auto entry = [&](int64_t i) { return Entry{order.key(bits[i])} << 8 * sizeof(Key) | i; };
  const int64_t kept = row.wanted < row.length / kFewShare ? row.wanted : row.length;
  for (int64_t i = 0; i < kept; ++i) entries[i] = entry(i);
  if (kept < row.length) std::make_heap(entries, entries + kept);
  for (int64_t first = kept; first < row.length; first += kGlance) {
    const int64_t last = std::min(first + kGlance, row.length);
    const auto worst = static_cast<Key>(entries[0] >> 8 * sizeof(Key));
    Key better = 0;
    for (int64_t i = first; i < last; ++i) better += order.key(bits[i]) < worst ? 1 : 0;
    for (int64_t i = first; better > 0 && i < last; ++i) {
      if (entry(i) > entries[0]) continue;
      std::pop_heap(entries, entries + kept);
      entries[kept - 1] = entry(i);
      std::push_heap(entries, entries + kept);
    }
  }
  sort_keys(static_cast<std::conditional_t<sizeof(Key) == 4, uint64_t, hwy::uint128_t>*>(scratch), kept);
  const Grid lower_halves{static_cast<std::byte*>(scratch), dtype_of<Key>(), sizeof(Entry)};
  transfer(lower_halves, row.indices, 1, row.wanted);
  if (row.values.data == nullptr) return;
  for (int64_t i = 0; i < row.wanted; ++i) entries[i] = bits[static_cast<Key>(entries[i])];
  transfer(lower_halves, row.values, 1, row.wanted);
}

template <class Key>
void plan_with(const Sorting& sorting, PlanBuilder& plan) {
  const Tensor& any_output = sorting.values ? sorting.values : sorting.indices;
  const auto starts = [&](const Tensor& x) { return (x ? x : any_output).select(-1, 0); };
  const auto rows = kernels::Walk::over({starts(sorting.x), starts(sorting.values), starts(sorting.indices)});
  const int64_t length = sorting.x.size(-1);
  const Workers workers(plan, rows.elements(), 3 * length * sizeof(Key) / sizeof(float));
  plan.launch([=, wanted = any_output.size(-1)](const Run& run) {
    const kernels::Order<Key> order(sorting.x.dtype(), sorting.descending);
    for_each_item(rows.elements(), 8 * length, workers.count(), [&](int64_t number, int worker) {
      int64_t at[3];
      rows.locate(number, at);
      const auto grid = [&](const Tensor& x, int k) {
        return x ? Grid{run.data(x) + at[k], kernels::bits_of(x.dtype()), x.byte_strides()[-1]} : Grid{};
      };
      const Row row{grid(sorting.values, 1), grid(sorting.indices, 2), length, wanted};
      Key* scratch = workers.scratch<Key>(run, worker);
      Grid x = grid(sorting.x, 0);
      if (!x.is_run(dtype_of<Key>(), 1, length)) {
        const Grid dense = Grid::dense(scratch + 2 * length, dtype_of<Key>());
        transfer(std::exchange(x, dense), dense, 1, length);
      }
      const auto* bits = reinterpret_cast<const Key*>(x.data);
      if (sorting.indices) {
        sort_with_indices(row, order, bits, scratch);
      } else {
        sort_values(row, order, bits, scratch);
      }
    });
  });
}

bool plan_sorting(Sorting sorting, int64_t axis, PlanBuilder& plan) {
  sorting.x = ops::sortable(plan, sorting.x);
  for (Tensor* x : {&sorting.x, &sorting.values, &sorting.indices}) {
    if (*x) *x = x->swap_axes(static_cast<int>(axis), -1);
  }
  if (info(sorting.x.dtype()).bytes == 8) {
    plan_with<uint64_t>(sorting, plan);
  } else {
    plan_with<uint32_t>(sorting, plan);
  }
  return true;
}

const Kernel<ops::Sort> sort(kElements, [](const ops::Sort& op, PlanBuilder& plan) {
  return plan_sorting({op.x, op.y, {}, op.descending}, op.axis, plan);
});

const Kernel<ops::Argsort> argsort(kElements, [](const ops::Argsort& op, PlanBuilder& plan) {
  return plan_sorting({op.x, {}, op.y, op.descending}, op.axis, plan);
});

const Kernel<ops::TopK> top_k(kElements, [](const ops::TopK& op, PlanBuilder& plan) {
  return plan_sorting({op.x, op.values, op.indices, op.mode == "largest"}, op.axis, plan);
});

}  // namespace
}  // namespace frit::cpu
