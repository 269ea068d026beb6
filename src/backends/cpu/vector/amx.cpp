// AMX has eight tiles of 16 rows by 64 bytes. Four hold the sums of 32 tokens by 32 weight rows, two hold activations
// and two weights. A slab of weights is decoded to bf16 once, and stays in the first-level cache while all tokens pass.
// A row of a weight tile holds two columns of 16 weight rows, so each lane of two panels decodes straight into it.
#include "cpu/vector/amx.hpp"

#include <sys/syscall.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/text.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/amx.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector/panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#if FRIT_AVX512
constexpr int kTileRows = 16;
constexpr int kTileDepth = kRoundedValues;
constexpr int kSlabPanels = kAmxSide / kRows;

/// Gives all tiles their largest shape while it lives. Other libraries on this thread may use other shapes.
class TileSession {
 public:
  TileSession() {
    struct {
      uint8_t palette = 1;
      uint8_t reserved[15]{};
      uint16_t row_bytes[16]{};
      uint8_t rows[16]{};
    } shapes;
    std::fill_n(shapes.row_bytes, 8, sizeof(Words));
    std::fill_n(shapes.rows, 8, kTileRows);
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  TileSession(const TileSession&) = delete;
  TileSession& operator=(const TileSession&) = delete;
  ~TileSession() { asm volatile("tilerelease"); }
};

/// Written out, because GCC's intrinsics do not say that they read memory.
template <int kNumber>
struct TileRegister {
  static HWY_INLINE void zero() { asm volatile("tilezero %%tmm%c0" : : "i"(kNumber)); }
  template <class T>
  static HWY_INLINE void load(const T* first, int64_t stride) {
    asm volatile("tileloadd (%1,%2), %%tmm%c0" : : "i"(kNumber), "r"(first), "r"(stride * sizeof(T)) : "memory");
  }
  /// Leaves the first-level cache to others.
  template <class T>
  static HWY_INLINE void stream(const T* first, int64_t stride) {
    asm volatile("tileloaddt1 (%1,%2), %%tmm%c0" : : "i"(kNumber), "r"(first), "r"(stride * sizeof(T)) : "memory");
  }
  static HWY_INLINE void store(Tile<float> to) {
    asm volatile("tilestored %%tmm%c0, (%1,%2)" : : "i"(kNumber), "r"(to.data), "r"(to.stride * 4) : "memory");
  }
  template <int kLeft, int kRight>
  static HWY_INLINE void add_product(TileRegister<kLeft> /*left*/, TileRegister<kRight> /*right*/) {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kNumber), "i"(kLeft), "i"(kRight));
  }
};

/// Calls `body(tile, place)` for the four tiles of sums.
HWY_INLINE void for_each_quarter(Tile<float> y, const auto& body) {
  body(TileRegister<0>(), Tile<float>{y[0], y.stride});
  body(TileRegister<1>(), Tile<float>{y[0] + kTileRows, y.stride});
  body(TileRegister<2>(), Tile<float>{y[kTileRows], y.stride});
  body(TileRegister<3>(), Tile<float>{y[kTileRows] + kTileRows, y.stride});
}

void multiply_slab(Tile<const uint16_t> x, const Words* slab, int64_t depth, bool is_first, Tile<float> y) {
  constexpr TileRegister<4> kUpper;
  constexpr TileRegister<5> kLower;
  constexpr TileRegister<6> kLeft;
  constexpr TileRegister<7> kRight;
  for_each_quarter(y,
                   [&](auto sums, Tile<float> at) HWY_ATTR { is_first ? sums.zero() : sums.load(at.data, at.stride); });
  for (int64_t column = 0; column < depth; column += kTileDepth, slab += 2 * kTileRows) {
    kUpper.stream(x[0] + column, x.stride);
    kLeft.load(slab, 1);
    TileRegister<0>::add_product(kUpper, kLeft);
    kRight.load(slab + kTileRows, 1);
    TileRegister<1>::add_product(kUpper, kRight);
    kLower.stream(x[kTileRows] + column, x.stride);
    TileRegister<2>::add_product(kLower, kLeft);
    TileRegister<3>::add_product(kLower, kRight);
  }
  for_each_quarter(y, [&](auto sums, Tile<float> at) HWY_ATTR { sums.store(at); });
}

/// Each lane takes the bytes of its own that `places` names, from the lowest up. A place of 0x80 gives a zero.
HWY_INLINE __m512i shuffle_order(uint32_t places) {
  constexpr Words kPlaceInQuarter{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3};
  return reinterpret_cast<__m512i>(kPlaceInQuarter * 0x04040404 + places);
}

HWY_INLINE Words pick_byte(Words words, uint32_t index) {
  return reinterpret_cast<Words>(
      _mm512_shuffle_epi8(reinterpret_cast<__m512i>(words), shuffle_order(0x80808000 + index)));
}

/// Rounds halves away from zero, which is quicker than the processor's own conversion and the shuffle that it needs.
HWY_INLINE Words bf16_pairs(Reals low, Reals high) {
  constexpr uint32_t kHalfStep = 0x8000;
  constexpr __mmask64 kLowHalves = 0x3333333333333333;
  const auto rounded = [](Reals x)
                           HWY_ATTR { return reinterpret_cast<__m512i>(reinterpret_cast<Words>(x) + kHalfStep); };
  return reinterpret_cast<Words>(
      _mm512_mask_shuffle_epi8(rounded(high), kLowHalves, rounded(low), shuffle_order(0x0302)));
}

/// Rounding would carry a NaN of all ones into the sign, and leave a zero.
HWY_INLINE Reals with_plain_nans(Reals x) {
  return _mm512_mask_mov_ps(x, _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q), _mm512_set1_ps(NAN));
}

/// Decodes a block's `group`-th 32 columns.
template <class Format>
HWY_INLINE void decode_tile(PanelBlock<Format> block, int group, Words* tile) {
#pragma GCC unroll 2
  for (int first = kTileDepth * group; first < kTileDepth * (group + 1); first += Format::kGroup) {
    const Reals scale = with_plain_nans(Format::scale(block, first / Format::kGroup));
    const Reals offset = with_plain_nans(offset_of<Format>(block, first / Format::kGroup, scale));
#pragma GCC unroll 8
    for (int i = 0; i < Format::kGroup / 4; ++i) {
      const Words quants = Format::quants(block, first / 4 + i);
      const auto value = [&](uint32_t k)
                             HWY_ATTR { return _mm512_fmsub_ps(block.real(pick_byte(quants, k)), scale, offset); };
      *tile++ = bf16_pairs(value(0), value(1));
      *tile++ = bf16_pairs(value(2), value(3));
    }
  }
}

HWY_INLINE void decode_tile(PanelBlock<FP8_128> block, int group, Words* tile) {
  const Reals scale = with_plain_nans(FP8_128::scale(block) * kernels::kE4m3OverF16);
#pragma GCC unroll 8
  for (int i = 0; i < kTileDepth / 4; ++i) {
    const Words codes = FP8_128::codes(block, kTileDepth / 4 * group + i);
    const Words even = FP8_128::even_halves(codes);
    const Words odd = FP8_128::even_halves(codes >> 8);
    *tile++ = bf16_pairs(block.f16(even) * scale, block.f16(odd) * scale);
    *tile++ = bf16_pairs(block.f16(even >> 16) * scale, block.f16(odd >> 16) * scale);
  }
}

/// Fills every other tile from `tiles` on, and asks for the bytes that lie `ahead`.
template <class Format>
HWY_NOINLINE void decode_tiles(PanelBlock<Format> block, int64_t depth, int64_t ahead, Words* HWY_RESTRICT tiles) {
  for (int64_t column = 0; column < depth; column += Format::kValues, block.advance()) {
#pragma GCC unroll 8
    for (int group = 0; group < PanelBlock<Format>::kGroups; ++group, tiles += 2 * kTileRows) {
      block.template prefetch<2>(group, ahead);
      decode_tile(block, group, tiles);
    }
  }
}

void multiply_blocks(DType dtype, Panels panels, int64_t columns, Tile<const uint16_t> x, int64_t tokens, Tile<float> y,
                     float* scratch) {
  const TileSession session;
  auto* slab = reinterpret_cast<Words*>(scratch);
  for (int64_t column = 0; column < columns; column += kAmxDepth) {
    const int64_t depth = std::min(kAmxDepth, columns - column);
    for (int64_t panel = 0; panel < panels.count; panel += kSlabPanels) {
      with_format(dtype, [&]<class Format>(Format) HWY_ATTR {
        const auto bytes = [](int64_t count) { return count / Format::kValues * PanelBlock<Format>::kBytes; };
        const auto start = [&](int64_t i) {
          return panels.data + std::min(panel + i, panels.count - 1) * panels.byte_stride + bytes(column);
        };
        const bool is_last = panel + kSlabPanels >= panels.count;
        const int64_t ahead = is_last ? bytes(depth) - panel * panels.byte_stride : kSlabPanels * panels.byte_stride;
        decode_tiles<InPanel<Format>>({start(0), start(1)}, depth, ahead, slab);
        decode_tiles<InPanel<Format>>({start(2), start(3)}, depth, ahead, slab + kTileRows);
      });
      for (int64_t token = 0; token < tokens; token += kAmxSide) {
        multiply_slab({x[token] + column, x.stride}, slab, depth, column == 0, {y[token] + panel * kRows, y.stride});
      }
    }
  }
}

/// Sixteen pairs of values in bf16, and likewise what that rounding lost.
struct SplitPairs {
  HWY_INLINE SplitPairs(Reals low, Reals high)
      : leading(bf16_pairs(with_plain_nans(low), with_plain_nans(high))),
        rest(bf16_pairs(lost(low, leading << 16), lost(high, leading & 0xFFFF0000))) {}

  /// Nothing is lost of an infinity.
  static HWY_INLINE Reals lost(Reals value, Words rounded) {
    const Reals difference = value - reinterpret_cast<Reals>(rounded);
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(difference, difference, _CMP_ORD_Q), difference);
  }

  Words leading;
  Words rest;
};

void split(const float* x, int64_t columns, uint16_t* parts) {
  constexpr Words kEven{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  for (int64_t column = 0; column < columns; column += kTileDepth) {
    const auto pick = [&](Words places) HWY_ATTR {
      return _mm512_permutex2var_ps(_mm512_loadu_ps(x + column), reinterpret_cast<__m512i>(places),
                                    _mm512_loadu_ps(x + column + kTileDepth / 2));
    };
    const SplitPairs pairs(pick(kEven), pick(kEven + 1));
    std::memcpy(parts + column, &pairs.leading, sizeof(Words));
    std::memcpy(parts + columns + column, &pairs.rest, sizeof(Words));
  }
}

/// Lays out up to `kAmxSide` dense rows as a slab, and asks for the same columns of the next rows.
void transpose_slab(kernels::Rows weight, int64_t rows, int64_t depth, Words* slab) {
  for (int64_t column = 0; column < depth; column += kTileDepth) {
    for (int64_t row = 0; row < kAmxSide; ++row) __builtin_prefetch((weight[kAmxSide + row] + column).data, 0, 2);
    for (int64_t row = 0; row < rows; row += kTileRows) {
      cpu::transpose_words((weight[row] + column).data, 2 * weight.stride, std::min<int64_t>(kTileRows, rows - row),
                           kTileDepth / 2, slab + column + row, sizeof(Words));
    }
  }
}

/// Turns a slab of f16 into two of bf16 whose sum it is.
void split_slab(Words* slab, int64_t depth) {
  const auto widened = [](Words low_halves) HWY_ATTR {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(reinterpret_cast<__m512i>(low_halves)));
  };
  for (int64_t i = 0; i < depth; ++i) {
    const SplitPairs pairs(widened(slab[i]), widened(slab[i] >> 16));
    slab[i] = pairs.leading;
    slab[depth + i] = pairs.rest;
  }
}

void multiply_dense(kernels::Rows weight, int64_t rows, int64_t columns, Tile<const uint16_t> x, int64_t tokens,
                    Tile<float> y, float* scratch) {
  const TileSession session;
  auto* slab = reinterpret_cast<Words*>(scratch);
  const bool is_half = weight.first.dtype == DType::f16;
  const int64_t step = is_half ? kAmxDepth / 2 : kAmxDepth;
  for (int64_t column = 0; column < columns; column += step) {
    const int64_t depth = std::min(step, columns - column);
    for (int64_t row = 0; row < rows; row += kAmxSide) {
      transpose_slab({weight[row] + column, weight.stride}, std::min(kAmxSide, rows - row), depth, slab);
      if (is_half) split_slab(slab, depth);
      for (int64_t token = 0; token < tokens; token += kAmxSide) {
        const Tile<float> sums{y[token] + row, y.stride};
        multiply_slab({x[token] + column, x.stride}, slab, depth, column == 0, sums);
        multiply_slab({x[token] + columns + column, x.stride}, slab, depth, false, sums);
        if (is_half) multiply_slab({x[token] + column, x.stride}, slab + depth, depth, false, sums);
      }
    }
  }
}

// From Linux's "Using XSTATE features in user space applications".
constexpr int kGetSupported = 0x1021;
constexpr int kRequestPermission = 0x1023;
constexpr int kTileData = 18;

bool has_tiles() {
  constexpr int kBf16Tiles = 22;
  uint64_t states = 0;
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
  return (features >> kBf16Tiles & 1) != 0 && syscall(SYS_arch_prctl, kGetSupported, &states) == 0 &&
         (states >> kTileData & 1) != 0;
}

const AmxProducts* request_tiles() {
  static constexpr AmxProducts kProducts{multiply_blocks, multiply_dense, split};
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0 ? &kProducts : nullptr;
}
#else
bool has_tiles() { return false; }
const AmxProducts* request_tiles() { return nullptr; }
#endif

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(has_tiles);
HWY_EXPORT(request_tiles);

bool has_amx() { return environment("FRIT_CPU").empty() && HWY_DYNAMIC_DISPATCH(has_tiles)(); }

const AmxProducts* claim_amx() {
  static const AmxProducts* const products = has_amx() ? HWY_DYNAMIC_DISPATCH(request_tiles)() : nullptr;
  return products;
}

}  // namespace frit::cpu
#endif
