// Rows that are grouped by expert, cut into tiles.

/// The rows after the last expert's have the expert -1, and an unused tile has no rows.
struct RowTile {
  uint first;
  uint rows;
  int expert;
};

/// Without counts, all rows belong to expert 0.
struct Groups {
  View counts;
  Faults faults;
  int64_t experts;
};

/// The `index`-th tile of at most `height` of `rows` rows. A count that does not fit is a fault, and is taken as 0.
RowTile find_row_tile(Groups groups, uint rows, uint index, uint height) {
  if (groups.counts.at == 0) return RowTile(index * height, min(height, rows - index * height), 0);
  RowTile found = RowTile(0, 0, -1);
  uint first = 0, tiles = 0;
  for (int expert = 0; expert <= groups.experts; ++expert) {
    int64_t count = expert < groups.experts ? load_index(groups.counts, expert) : rows - first;
    if (!check(groups.faults, count, rows + 1l, kCount) || !check(groups.faults, first + count, rows + 1l, kCount)) count = 0;
    const uint own = (uint(count) + height - 1) / height, done = (index - tiles) * height;
    if (index - tiles < own) found = RowTile(first + done, min(height, uint(count) - done), expert < groups.experts ? expert : -1);
    first += uint(count);
    tiles += own;
  }
  return found;
}
