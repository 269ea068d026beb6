// Finding a key in a paged cache, as in paging.hpp. Without a table, each sequence has one page.
struct Paging {
  View table;
  int64_t table_width;
  int64_t page_size;
  int64_t pages;
  Faults faults;
};

/// The page and the slot of a key that is below the capacity. The page is -1 if the table is at fault.
i64vec2 find_slot(Paging paging, int64_t sequence, uint key) {
  if (paging.table.at == 0) return i64vec2(sequence, key);
  const uint entry = key / uint(paging.page_size);
  const int64_t page = load_index(paging.table, sequence * paging.table_width + entry);
  return i64vec2(check(paging.faults, page, paging.pages, kCachePage) ? page : -1, key - entry * paging.page_size);
}

/// The same for any position. The page is -1 if nothing is to be written.
i64vec2 slot_to_write(Paging paging, int64_t sequence, int64_t position) {
  if (position < 0 || !check(paging.faults, position, paging.table_width * paging.page_size, kCachePosition)) return i64vec2(-1);
  return find_slot(paging, sequence, uint(position));
}

/// Stores a result: in a cache, as `CachedRow::set` in paging.hpp does.
void store_result(bool is_cached, uint dtype, int64_t row, int64_t i, float value) {
  if (is_cached && dtype == kF8_E4M3) {
    AT(Byte, row + i) = uint8_t(to_float8(kF8_E4M3, value));
  } else {
    store_float(dtype, row, i, is_cached && dtype == kF16 && abs(value) >= 65520 ? uintBitsToFloat(0x7FC00000u) : value);
  }
}

/// In a cache of [pages, heads, page_size, dim].
int64_t cached_row(View cache, i64vec2 slot, int64_t head) {
  return cache.at + slot.x * cache.strides[0] + head * cache.strides[1] + slot.y * cache.strides[2];
}
