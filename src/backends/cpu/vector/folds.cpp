// By rows, the lanes of a vector share one result, and are merged at the end. By columns, each lane is a result.
#include "cpu/vector/folds.hpp"

#include <utility>

#include "cpu/array/transfer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/folds.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#include "kernels/array/folds.inl"

/// Vectors in a batch: enough to pay for merging it, and few enough to stay in registers.
constexpr int kBatch = 8;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kPrefetchBytes = 2048;

template <template <class> class State, class T>
class Folder {
  using V = Lanes<T>;
  using Index = IndexOf<V>;
  static constexpr int kWidth = kLanesOf<T>;
  static_assert(sizeof(State<T>) <= kernels::kStateBytes);

 public:
  explicit Folder(const FoldTask& task) : task_(task), formula_(task.reduction.formula), along_(task.reduction.along) {}

  void by_rows() const {
    for (int64_t result = task_.result; result < task_.result + task_.results; ++result) {
      int64_t at[2];
      task_.reduction.kept.locate(result, at);
      const State<V> lanes = fold_row(task_.x + at[0]);
      const State<T> state = in_pairs<kWidth>([&](int i) { return lane_of(lanes, i); }, State<T>::merge);
      task_.partials != nullptr ? void(partials(result)[task_.part] = state) : finish(state, at[1]);
    }
  }

  void by_columns() const {
    const kernels::Walk& kept = task_.reduction.kept;
    const int64_t vectors = (task_.results + kWidth - 1) / kWidth;
    alignas(V) std::byte room[kFoldColumns * sizeof(State<T>)];
    auto* states = reinterpret_cast<State<V>*>(room);
    for (int64_t i = 0; i < vectors; ++i) new (states + i) State<V>;
    int64_t at[2];
    kept.locate(task_.result, at);
    for_each_stretch(kBatch, [&](int64_t offset, int64_t position, int64_t rows) {
      const Grid x{task_.x + at[0] + offset, task_.reduction.x_dtype, kept.byte_strides[0][0],
                   along_.byte_strides[0][0]};
      fold_rows(x, rows, position, states);
    });
    if (task_.partials != nullptr) {
      for (int64_t i = 0; i < task_.results; ++i) {
        partials(task_.result + i)[task_.part] = lane_of(states[i / kWidth], i % kWidth);
      }
      return;
    }
    T results[kFoldColumns];
    for (int64_t i = 0; i < vectors; ++i) store_lanes(results + i * kWidth, states[i].result(formula_));
    transfer(Grid::dense(results, formula_.result), {task_.y + at[1], task_.reduction.y_dtype, kept.byte_strides[1][0]},
             1, task_.results);
  }

  void merge() const {
    for (int64_t result = task_.result; result < task_.result + task_.results; ++result) {
      State<T>* states = partials(result);
      for (int64_t gap = 1; gap < task_.parts; gap *= 2) {
        for (int64_t i = 0; i + gap < task_.parts; i += 2 * gap)
          states[i] = State<T>::merge(states[i], states[i + gap]);
      }
      int64_t at[2];
      task_.reduction.kept.locate(result, at);
      finish(states[0], at[1]);
    }
  }

 private:
  State<T>* partials(int64_t result) const {
    return reinterpret_cast<State<T>*>(task_.partials) + result * task_.parts;
  }

  static HWY_INLINE State<T> lane_of(const State<V>& lanes, int lane) {
    std::array<T, sizeof(State<T>) / sizeof(T)> members;
    for (size_t i = 0; i < members.size(); ++i) {
      members[i] = kernels::load<T>(reinterpret_cast<const std::byte*>(&lanes) + i * sizeof(V) + lane * sizeof(T));
    }
    return __builtin_bit_cast(State<T>, members);
  }

  /// `first + later`. It wraps, as only a reduction that is short enough uses it.
  static HWY_INLINE Index place(int64_t first, Index later) {
    using Unsigned = Lanes<kernels::Bits<sizeof(T)>>;
    return Index(every_lane<Unsigned>(first) + Unsigned(later));
  }

  void finish(const State<T>& state, int64_t offset) const {
    T result = state.result(formula_);
    transfer(Grid::dense(&result, formula_.result), Grid::dense(task_.y + offset, task_.reduction.y_dtype), 1, 1);
  }

  /// Calls `visit(byte offset, position, count)` for the task's elements, in stretches that each keep to one line.
  HWY_INLINE void for_each_stretch(int64_t limit, const auto& visit) const {
    for (int64_t position = task_.first; position < task_.last;) {
      const int64_t line = along_.rank == 1 ? 0 : kernels::quotient(position, along_.sizes[0]);
      const int64_t i = position - line * along_.sizes[0];
      const int64_t count = std::min({limit, along_.sizes[0] - i, task_.last - position});
      int64_t offset[1];
      along_.locate(line, i, offset);
      visit(offset[0], position, count);
      position += count;
    }
  }

  HWY_INLINE State<V> fold_row(std::byte* x) const {
    constexpr int64_t kValues = kBatch * kWidth;
    const Formula formula = formula_;
    Index lanes;
    for (int i = 0; i < kWidth; ++i) lanes[i] = i;
    State<V> state;
    for_each_stretch(kTileElements, [&](int64_t offset, int64_t position, int64_t count) {
      TileBuffer buffer;
      const T* values = read_line<T>({x + offset, task_.reduction.x_dtype, along_.byte_strides[0][0]}, count, buffer);
      State<V> held = state;
      for (int64_t done = 0; done < count; done += kValues) {
        const int64_t left = std::min(kValues, count - done);
        T padded[kValues];
        const T* batch = values + done;
        // A batch takes enough instructions that the processor would not look far enough ahead by itself.
        for (int64_t line = 0; line < kValues * int64_t{sizeof(T)}; line += kCacheLine) {
          __builtin_prefetch(x + offset + done * along_.byte_strides[0][0] + kPrefetchBytes + line);
        }
        if (left < kValues) {
          std::fill(std::copy_n(batch, left, padded), padded + kValues, T{});
          batch = padded;
        }
        V terms[kBatch];
        for (int i = 0; i < kBatch; ++i) terms[i] = load_lanes(batch + i * kWidth);
        to_terms(formula, terms);
        fold_in(
            held, formula, terms, left == kValues, [&](int i) { return lanes < every_lane<Index>(left - i * kWidth); },
            [&](Index slot) { return place(position + done, slot * kWidth + lanes); });
      }
      state = held;
    });
    return state;
  }

  /// Folds up to a batch of rows into the states of their columns.
  HWY_INLINE void fold_rows(Grid x, int64_t rows, int64_t position, State<V>* states) const {
    constexpr int64_t kSpan = kTileElements / kBatch;
    const Formula formula = formula_;
    for (int64_t column = 0; column < task_.results; column += kSpan) {
      const int64_t columns = std::min(kSpan, task_.results - column);
      Grid tile = x.at(0, column);
      T buffer[kTileElements];
      if (columns % kWidth != 0 || !tile.is_run(formula.lane, 1, columns)) {
        for (int i = 0; i < rows; ++i) store_lanes(buffer + i * kSpan + (columns - 1) / kWidth * kWidth, V{});
        const Grid dense = Grid::dense(buffer, formula.lane, kSpan);
        transfer(std::exchange(tile, dense), dense, rows, columns);
      }
      const T* lines[kBatch];
      for (int i = 0; i < kBatch; ++i) lines[i] = reinterpret_cast<const T*>(tile.at(i < rows ? i : 0, 0).data);
      for (int64_t done = 0; done < columns; done += kWidth) {
        V terms[kBatch];
        for (int i = 0; i < kBatch; ++i) terms[i] = load_lanes(lines[i] + done);
        to_terms(formula, terms);
        fold_in(
            states[(column + done) / kWidth], formula, terms, rows == kBatch,
            [&](int i) { return every_lane<Index>(i) < every_lane<Index>(rows); },
            [&](Index slot) { return place(position, slot); });
      }
    }
  }

  const FoldTask& task_;
  const Formula& formula_;
  const kernels::Walk& along_;
};

void fold_part(const FoldTask& task) {
  with_state(task.reduction.formula, [&]<template <class> class State, class T>(State<T>*) {
    if (task.reduction.by_columns) {
      Folder<State, T>(task).by_columns();
    } else {
      Folder<State, T>(task).by_rows();
    }
  });
}

void merge_parts(const FoldTask& task) {
  with_state(task.reduction.formula,
             [&]<template <class> class State, class T>(State<T>*) { Folder<State, T>(task).merge(); });
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(fold_part);
HWY_EXPORT(merge_parts);

void fold_part(const FoldTask& task) { HWY_DYNAMIC_DISPATCH(fold_part)(task); }
void merge_parts(const FoldTask& task) { HWY_DYNAMIC_DISPATCH(merge_parts)(task); }

}  // namespace frit::cpu
#endif
