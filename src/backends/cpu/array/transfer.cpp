#include "cpu/array/transfer.hpp"

#include <utility>

#include "cpu/vector/dense.hpp"
#include "cpu/vector/maps.hpp"

namespace frit::cpu {
namespace {

/// A line shorter than this is not worth a call of its own.
constexpr int64_t kShortLine = 16;

template <class Word>
void move_line(Grid from, Grid to, int64_t count) {
  constexpr int64_t kBytes = sizeof(Word);
  const auto copy = [&](int64_t from_step, int64_t to_step) {
    for (int64_t i = 0; i < count; ++i)
      kernels::store(to.data + i * to_step, kernels::load<Word>(from.data + i * from_step));
  };
  // With constant steps the compiler vectorises the loop.
  if (to.step != kBytes) return copy(from.step, to.step);
  if (from.step == kBytes) return void(std::memmove(to.data, from.data, count * kBytes));
  if (from.step == 0) return void(std::fill_n(reinterpret_cast<Word*>(to.data), count, kernels::load<Word>(from.data)));
  if (from.step == -kBytes) return copy(-kBytes, kBytes);
  if (from.step == 2 * kBytes) return copy(2 * kBytes, kBytes);
  copy(from.step, kBytes);
}

template <class Word>
void move_lines(Grid from, Grid to, int64_t lines, int64_t columns) {
  if (sizeof(Word) == 4 && from.line_step == 4 && to.step == 4 && std::abs(from.step) > 4) {
    return transpose_words(from.data, from.step, columns, lines, to.data, to.line_step);
  }
  // Far strides alias in the cache, so a transposed source is read a few of its own lines at a time.
  constexpr int kBand = 8;
  const bool transposed = lines > 1 && from.line_step != 0 && std::abs(from.line_step) < std::abs(from.step);
  for (; transposed && columns >= kBand; columns -= kBand, from = from.at(0, kBand), to = to.at(0, kBand)) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int i = 0; i < kBand; ++i) kernels::store(to.at(line, i).data, kernels::load<Word>(from.at(line, i).data));
    }
  }
  if (columns < kShortLine && lines > columns) {
    for (int64_t i = 0; i < columns; ++i) move_line<Word>(from.at(0, i).transposed(), to.at(0, i).transposed(), lines);
  } else {
    for (int64_t i = 0; i < lines; ++i) move_line<Word>(from.at(i, 0), to.at(i, 0), columns);
  }
}

void move(Grid from, Grid to, int64_t lines, int64_t columns) {
  switch (info(to.dtype).bytes) {
    case 1: return move_lines<uint8_t>(from, to, lines, columns);
    case 2: return move_lines<uint16_t>(from, to, lines, columns);
    case 4: return move_lines<uint32_t>(from, to, lines, columns);
    default: return move_lines<uint64_t>(from, to, lines, columns);
  }
}

/// Gathers, converts and scatters at most one tile.
void convert_tile(Grid from, Grid to, int64_t lines, int64_t columns) {
  TileBuffer gathered;
  TileBuffer converted;
  const bool direct = to.is_run(to.dtype, lines, columns);
  convert_run(from.dtype, read_run(from, from.dtype, lines, columns, gathered), lines * columns, to.dtype,
              direct ? to.data : converted.bytes);
  if (!direct) move(Grid::dense(converted.bytes, to.dtype, columns), to, lines, columns);
}

}  // namespace

void transfer(Grid from, Grid to, int64_t lines, int64_t columns) {
  if (lines == 0 || columns == 0) return;
  if (lines > 1 && (columns == 1 || std::abs(to.line_step) < std::abs(to.step))) {
    std::swap(lines, columns);
    from = from.transposed();
    to = to.transposed();
  }
  if (from.line_step == columns * from.step && to.line_step == columns * to.step) columns *= std::exchange(lines, 1);
  if (from.dtype == to.dtype) return move(from, to, lines, columns);
  if (from.is_run(from.dtype, 1, columns) && to.is_run(to.dtype, 1, columns) && (lines == 1 || columns >= kShortLine)) {
    for (int64_t i = 0; i < lines; ++i)
      convert_run(from.dtype, from.at(i, 0).data, columns, to.dtype, to.at(i, 0).data);
    return;
  }
  const int64_t width = std::min(columns, kTileElements / std::min<int64_t>(lines, 32));
  const int64_t height = kTileElements / width;
  for (int64_t line = 0; line < lines; line += height) {
    for (int64_t column = 0; column < columns; column += width) {
      convert_tile(from.at(line, column), to.at(line, column), std::min(height, lines - line),
                   std::min(width, columns - column));
    }
  }
}

}  // namespace frit::cpu
