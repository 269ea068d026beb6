// Finding a key in a paged cache.
#pragma once

#include "kernels/binding.hpp"

namespace frit::kernels {

struct Slot {
  int64_t page;
  int64_t index;
};

/// Floats in a cache, which may also be e4m3.
struct CachedRow {
  std::byte* data = nullptr;
  DType dtype = DType::f32;

  FRIT_ANYWHERE CachedRow operator+(int64_t count) const {
    return {data + count * (dtype == DType::f8_e4m3 ? 1 : float_bytes(dtype)), dtype};
  }
  /// For any dtype but e4m3.
  FRIT_ANYWHERE Floats floats() const { return {data, dtype}; }

  /// e4m3 saturates. Beyond f16's range it stores NaN, which reaches every result: an infinite key could pass for one
  /// that is merely far from the query.
  FRIT_ANYWHERE void set(int64_t i, float value) const {
    constexpr float kRoundsToInfinity = 65520;
    if (dtype == DType::f8_e4m3) return store(data + i, to_e4m3(value));
    floats().set(i, dtype == DType::f16 && fabsf(value) >= kRoundsToInfinity ? NAN : value);
  }
};

/// [pages, heads, page_size, dim], with dense rows.
struct Cache {
  CachedRow first;
  int64_t page_stride = 0;
  int64_t head_stride = 0;
  int64_t slot_stride = 0;

  FRIT_ANYWHERE CachedRow at(Slot slot, int64_t head) const {
    return first + (slot.page * page_stride + head * head_stride + slot.index * slot_stride);
  }
};

/// Without a table, each sequence has one page: its own entry of a batch.
struct Paging {
  bool paged = false;
  Indices table;
  int64_t table_width = 1;
  int64_t page_size = 0;
  int64_t pages = 0;
  Faults faults;

  FRIT_ANYWHERE int64_t capacity() const { return table_width * page_size; }

  /// `key` is below the capacity. The page is -1 if the table is at fault, and nothing may then be read.
  FRIT_ANYWHERE Slot find(int64_t sequence, int64_t key) const {
    if (!paged) return {sequence, key};
    const uint32_t entry = static_cast<uint32_t>(key) / static_cast<uint32_t>(page_size);
    const int64_t page = table[sequence * table_width + entry];
    return {faults.check(page, pages, Fault::cache_page) ? page : -1, key - entry * page_size};
  }

  /// The page is -1 if nothing should be written.
  FRIT_ANYWHERE Slot slot_to_write(int64_t sequence, int64_t position) const {
    if (position < 0 || !faults.check(position, capacity(), Fault::cache_position)) return {-1, 0};
    return find(sequence, position);
  }
};

inline Cache bind_cache(const Run& run, const Tensor& cache) {
  return {{run.data(cache), cache.dtype()}, cache.stride(0), cache.stride(1), cache.stride(2)};
}

/// `table` is contiguous, or absent.
inline Paging bind_paging(const Run& run, const Tensor& cache, const Tensor& table) {
  return {static_cast<bool>(table),
          indices(run, table),
          table ? table.size(1) : 1,
          cache.size(2),
          cache.size(0),
          faults(run)};
}

}  // namespace frit::kernels
