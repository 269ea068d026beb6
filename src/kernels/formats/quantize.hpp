// Writing block formats. One thread encodes one block, with the same code on every device.
//
// The formats of 32 or 128 values take their scale from the value of largest magnitude, as every writer does. The k
// formats search: for each group they try a range of step sizes, refit each by weighted least squares, and keep the
// best. Large values weigh more, since they matter more to a product.
#pragma once

#include "args/quantized.hpp"
#include "kernels/binding.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

inline constexpr DTypeSet kWrittenBlocks{DType::q4_0, DType::q5_0, DType::q5_1, DType::q8_0,
                                         DType::q4_k, DType::q5_k, DType::q6_k, DType::fp8_128};

/// The nearest of `least` to `most`. NaN gives `least`.
FRIT_ANYWHERE int nearest(float value, int least, int most) {
  const float above = value > static_cast<float>(least) ? value - static_cast<float>(least) : 0;
  const auto span = static_cast<float>(most - least);
  return least + static_cast<int>((above < span ? above : span) + 0.5F);  // NOLINT(bugprone-incorrect-roundings)
}

FRIT_ANYWHERE float reciprocal(float value) { return value != 0 ? 1 / value : 0; }

/// The first value of largest magnitude. NaN wins, so that it reaches the scale.
FRIT_ANYWHERE float extreme_of(const float* x, int count) {
  float extreme = 0;
  for (int i = 0; i < count; ++i) extreme = fabsf(x[i]) > fabsf(extreme) || x[i] != x[i] ? x[i] : extreme;
  return extreme;
}

/// Stores an f16 factor, and returns what it has become.
FRIT_ANYWHERE float store_factor(uint8_t* at, float value) {
  const uint16_t bits = to_f16(value);
  // Whole, not byte by byte: that way the q8_0 scale came out wrong from CUDA 13.0.
  store(reinterpret_cast<std::byte*>(at), bits);
  return from_f16(bits);
}

FRIT_ANYWHERE void encode_q8_0(const float* x, uint8_t* block) {
  const float scale = fabsf(extreme_of(x, 32)) / 127;
  store_factor(block, scale);
  for (int i = 0; i < 32; ++i)
    block[2 + i] = static_cast<uint8_t>(nearest(roundf(x[i] * reciprocal(scale)), -127, 127));
}

/// The `i`-th of 32 quants. Any fifth bits come before the nibbles.
FRIT_ANYWHERE void put_quant(uint8_t* quants, int bits, int i, int quant) {
  quants[(bits == 5 ? 4 : 0) + i % 16] |= (quant & 15) << i / 16 * 4;
  if (bits == 5) quants[i / 8] |= quant >> 4 << i % 8;
}

/// q4_0 and q5_0.
FRIT_ANYWHERE void encode_nibbles(const float* x, int bits, uint8_t* block) {
  const int zero = 1 << (bits - 1);
  const float scale = extreme_of(x, 32) / static_cast<float>(-zero);
  store_factor(block, scale);
  for (int i = 0; i < 32; ++i) put_quant(block + 2, bits, i, nearest(x[i] * reciprocal(scale), -zero, zero - 1) + zero);
}

FRIT_ANYWHERE void encode_q5_1(const float* x, uint8_t* block) {
  float least = x[0];
  float most = x[0];
  for (int i = 0; i < 32; ++i) {
    least = x[i] < least ? x[i] : least;
    most = x[i] > most || x[i] != x[i] ? x[i] : most;
  }
  const float scale = (most - least) / 31;
  store_factor(block, scale);
  store_factor(block + 2, least);
  for (int i = 0; i < 32; ++i) put_quant(block + 4, 5, i, nearest((x[i] - least) * reciprocal(scale), 0, 31));
}

/// value = scale * quant - min
struct Line {
  float scale = 0;
  float min = 0;
};

/// The best line through 32 values, for quants of 0 to `top` and a min that is not negative.
FRIT_ANYWHERE Line fit_line(const float* x, int top) {
  float least = 0;
  float most = x[0];
  float squares = 0;
  for (int i = 0; i < 32; ++i) {
    least = x[i] < least ? x[i] : least;
    most = x[i] > most ? x[i] : most;
    squares += x[i] * x[i];
  }
  Line best{(most - least) / static_cast<float>(top), -least};
  if (!(squares < kInfinity)) return {squares, 0};
  const float typical = sqrtf(squares / 32);
  double best_gain = 0;
  for (int attempt = -10; attempt <= 10 && most > least; ++attempt) {
    const float factor = (static_cast<float>(top) + 0.1F * static_cast<float>(attempt)) / (most - least);
    float w = 0, wq = 0, wqq = 0, wx = 0, wqx = 0;
    for (int i = 0; i < 32; ++i) {
      const auto q = static_cast<float>(nearest((x[i] - least) * factor, 0, top));
      const float weight = typical + fabsf(x[i]);
      w += weight, wq += weight * q, wqq += weight * q * q, wx += weight * x[i], wqx += weight * q * x[i];
    }
    const double determinant = double{w} * wqq - double{wq} * wq;
    if (determinant <= 0) continue;
    const double free_min = (double{wq} * wqx - double{wqq} * wx) / determinant;
    const double min = free_min > 0 ? free_min : 0;
    const double scale = (wqx + min * wq) / wqq;
    // At a least-squares fit, the error is the sum of w * x * x less this.
    const double gain = scale * wqx - min * wx;
    if (gain <= best_gain) continue;
    best_gain = gain;
    best = {static_cast<float>(scale), static_cast<float>(min)};
  }
  return best;
}

/// q4_k and q5_k.
FRIT_ANYWHERE void encode_lines(const float* x, int bits, uint8_t* block) {
  const int top = (1 << bits) - 1;
  float scales[8];
  float mins[8];
  for (int group = 0; group < 8; ++group) {
    const Line line = fit_line(x + 32 * group, top);
    scales[group] = line.scale;
    mins[group] = line.min;
  }
  const float scale_step = store_factor(block, fabsf(extreme_of(scales, 8)) / 63);
  const float min_step = store_factor(block + 2, extreme_of(mins, 8) / 63);
  for (int group = 0; group < 8; ++group) {
    const int codes[2] = {nearest(scales[group] * reciprocal(scale_step), 0, 63),
                          nearest(mins[group] * reciprocal(min_step), 0, 63)};
    for (int which = 0; which < 2; ++which) {
      block[4 + 4 * which + group % 4] |= group < 4 ? codes[which] : codes[which] >> 4 << 6;
      if (group >= 4) block[8 + group] |= (codes[which] & 15) << 4 * which;
    }
    const float factor = reciprocal(scale_step * static_cast<float>(codes[0]));
    for (int i = 0; i < 32; ++i) {
      const int quant = nearest((x[32 * group + i] + min_step * static_cast<float>(codes[1])) * factor, 0, top);
      block[(bits == 5 ? 48 : 16) + group / 2 * 32 + i] |= (quant & 15) << group % 2 * 4;
      block[16 + i] |= quant >> 4 << group;
    }
  }
}

/// The best scale for 16 values, for quants of -32 to 31.
FRIT_ANYWHERE float fit_scale(const float* x) {
  const float extreme = extreme_of(x, 16);
  float best = extreme / -32;
  float best_gain = 0;
  for (int attempt = -9; attempt <= 9 && extreme != 0; ++attempt) {
    float wqq = 0;
    float wqx = 0;
    for (int i = 0; i < 16; ++i) {
      const float share = x[i] / extreme;
      const auto q = static_cast<float>(nearest(share * (0.1F * static_cast<float>(attempt) - 32), -32, 31));
      wqq += share * share * q * q;
      wqx += share * share * q * share;
    }
    if (!(wqx * wqx > best_gain * wqq)) continue;
    best_gain = wqx * wqx / wqq;
    best = wqx / wqq * extreme;
  }
  return best;
}

FRIT_ANYWHERE void encode_q6_k(const float* x, uint8_t* block) {
  float scales[16];
  for (int group = 0; group < 16; ++group) scales[group] = fit_scale(x + 16 * group);
  const float step = store_factor(block + 208, extreme_of(scales, 16) / -128);
  for (int group = 0; group < 16; ++group) {
    const int code = nearest(scales[group] * reciprocal(step), -128, 127);
    block[192 + group] = static_cast<uint8_t>(code);
    const float factor = reciprocal(step * static_cast<float>(code));
    for (int i = 16 * group; i < 16 * group + 16; ++i) {
      const int quant = nearest(x[i] * factor, -32, 31) + 32;
      block[i / 128 * 64 + i % 64] |= (quant & 15) << i / 64 % 2 * 4;
      block[128 + i / 128 * 32 + i % 32] |= quant >> 4 << i / 32 % 4 * 2;
    }
  }
}

FRIT_ANYWHERE void encode_fp8_128(const float* x, uint8_t* block) {
  const float scale = fabsf(extreme_of(x, 128)) / kLargestE4m3;
  store(reinterpret_cast<std::byte*>(block), scale);
  for (int i = 0; i < 128; ++i) block[4 + i] = to_e4m3(scale != 0 ? x[i] / scale : 0);
}

struct Encoding {
  Floats x;
  std::byte* blocks;
  DType dtype;
  int values;
  int bytes;

  FRIT_ANYWHERE void operator()(int64_t i) const {
    float input[256];
    alignas(4) uint8_t block[210];
    for (int k = 0; k < values; ++k) input[k] = x[i * values + k];
    for (int k = 0; k < bytes; ++k) block[k] = 0;
    switch (dtype) {
      case DType::q8_0: encode_q8_0(input, block); break;
      case DType::q5_1: encode_q5_1(input, block); break;
      case DType::q4_k:
      case DType::q5_k: encode_lines(input, dtype == DType::q5_k ? 5 : 4, block); break;
      case DType::q6_k: encode_q6_k(input, block); break;
      case DType::fp8_128: encode_fp8_128(input, block); break;
      default: encode_nibbles(input, dtype == DType::q5_0 ? 5 : 4, block);
    }
    for (int k = 0; k < bytes; k += 2)
      store(blocks + i * bytes + k, load<uint16_t>(reinterpret_cast<std::byte*>(block + k)));
  }
};

template <class Loop>
bool plan_quantize(const ops::Quantize& op, PlanBuilder& plan) {
  const Tensor x = ops::contiguous(plan, op.x);
  const Tensor y = ops::output_as(plan, op.weight.block_bytes(), {static_cast<int64_t>(op.weight.bytes())});
  plan.launch([x, y, dtype = op.dtype](const Run& run) {
    Loop::launch(run, x.elements() / info(dtype).values,
                 Encoding{floats(run, x), run.data(y), dtype, info(dtype).values, info(dtype).bytes});
  });
  return true;
}

}  // namespace frit::kernels
