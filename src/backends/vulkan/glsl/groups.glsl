// Rows that are grouped by expert, in the tiles that cut_tiles.comp makes.

/// The rows after the last expert's have the expert -1, and an unused tile has no rows.
struct RowTile {
  uint first;
  uint rows;
  int expert;
};

/// The `index`-th tile of at most `height` of `rows` rows. Without `tiles`, all rows belong to expert 0.
RowTile find_row_tile(View tiles, uint rows, uint index, uint height) {
  if (tiles.at == 0) return RowTile(index * height, min(height, rows - index * height), 0);
  const uvec4 words = AT(Quad, tiles.at + 16 * int64_t(index));
  return RowTile(words.x, words.y, int(words.z));
}
