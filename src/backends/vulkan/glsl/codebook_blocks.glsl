// The part of blocks.glsl for the formats of codebook_formats.inl, whose comments give their layouts.
const uint kIq3sAt = 0, kIq3xxsAt = 512, kIq2sAt = 768, kIq2xsAt = 1792, kIq2xxsAt = 2304, kIq1At = 2560;
const uvec4 kNonlinear = uvec4(0x3F2D1801u, 0x766A5D4Fu, 0xA6998D81u, 0xF1D9C5B5u);

uint codebook(uint index) { return AT(Word, codebooks + 4 * index); }
uvec4 codebook(uvec4 indices) { return uvec4(codebook(indices.x), codebook(indices.y), codebook(indices.z), codebook(indices.w)); }

/// The table's byte for each byte of `nibbles`. Only their low four bits count.
uvec4 translate(uvec4 nibbles, uvec4 table) {
  uvec4 result = uvec4(0);
  [[unroll]] for (uint shift = 0; shift < 32; shift += 8) {
    const uvec4 own = nibbles >> shift;
    const bvec4 is_odd = notEqual(own & 4u, uvec4(0));
    const uvec4 word = mix(mix(table.xxxx, table.yyyy, is_odd), mix(table.zzzz, table.wwww, is_odd), notEqual(own & 8u, uvec4(0)));
    result |= (word >> (own & 3u) * 8 & 0xFFu) << shift;
  }
  return result;
}

/// The same for FP4, as 12 plus twice the value. Twice the magnitudes are 0 to 4, and then 6, 8 and 12. The calls for a
/// word's low and high nibbles share all but the last line.
uvec4 fp4_halves(uvec4 nibbles, uvec4 shifts) {
  const uvec4 beyond_four = nibbles & (nibbles >> 2 & 0x11111111u) * 3;
  const uvec4 magnitudes = (nibbles & 0x77777777u) + beyond_four + (beyond_four & beyond_four * 2 & 0x22222222u);
  const uvec4 negative = magnitudes & (nibbles >> 3 & 0x11111111u) * 15;
  return 0x0C0C0C0Cu + ((magnitudes ^ negative) >> shifts & kLowNibbles) - (negative >> shifts & kLowNibbles);
}

/// A word as codebook_formats.inl counts them: after any loose f16, and from the rest on into the body.
uint coded_word(Block b, uint i) {
  const uint rest = b.bytes % 16;
  return i < rest / 4 ? rest_word(b, rest % 4 + 4 * i) : body_word(b, i - rest / 4);
}
uint field(Block b, uint first, uint bits, uint index) { return bitfieldExtract(coded_word(b, first + index * bits / 32), int(index * bits % 32), int(bits)); }
uvec4 four_of(uint word, uint bits) { return uvec4(word) >> bits * uvec4(0, 1, 2, 3) & (1u << bits) - 1; }
uvec2 two_of(uint word, uint bits) { return uvec2(word) >> bits * uvec2(0, 1) & (1u << bits) - 1; }
/// The first two fields for an even run, and the next two for an odd one. NVIDIA's driver 580 miscompiles a shift by
/// a multiple of `run % 2` here.
uvec2 two_of_run(uint word, uint bits, uint run) {
  const uvec4 four = four_of(word, bits);
  return (run & 1) == 0 ? four.xy : four.zw;
}

uvec4 with_signs(uvec4 magnitudes, uint signs, uint zero) {
  const uvec4 negative = four_of(signs, 4) * 0x00204081u & 0x01010101u;
  return ((magnitudes | zero * 0x01010101u) ^ negative * (2 * zero - 1)) + negative;
}

/// Sixteen signs, from twice seven.
uint with_parities(uvec2 sevens) {
  const uvec2 eights = sevens | (uvec2(bitCount(sevens)) & 1u) << 7;
  return eights.x | eights.y << 8;
}

/// The levels' numbers in two entries of eight values.
uvec4 levels_of(uvec2 entries) { return uvec2(codebook(entries.x), codebook(entries.y)).xxyy >> uvec4(0, 4, 0, 4) & 0x03030303u; }

/// The magnitudes are 8, 25 and 43.
uvec4 iq2_quants(uvec2 entries, uint signs) {
  const uvec4 levels = levels_of(entries);
  return with_signs(0x08080808u + 17 * levels + (levels >> 1 & 0x01010101u), signs, 64);
}

uvec4 iq1_quants(Block b, uint run, uvec2 high_bits, uvec2 is_less) {
  return levels_of(kIq1At + (two_of(field(b, 0, 16, run), 8) | high_bits << 8)) << 3 | (is_less.xxyy ^ 1u) * 0x02020202u;
}

uvec4 coded_quants(Block b, uint run) {
  switch (b.format) {
    case kIQ4_NL:
    case kIQ4_XS: return translate(words(b, run / 2 * 4) >> run % 2 * 4, kNonlinear);
    case kMXFP4: return fp4_halves(words(b, 0), uvec4(run * 4));
    case kNVFP4: return fp4_halves(uvec2(body_word(b, 2 * run), body_word(b, 2 * run + 1)).xyxy, uvec4(0, 0, 4, 4));
    case kIQ3_S: return with_signs(codebook(kIq3sAt + (four_of(coded_word(b, run), 8) | four_of(field(b, 16, 4, run), 1) << 8)), field(b, 18, 16, run), 16);
    case kIQ3_XXS:
      return with_signs(codebook(kIq3xxsAt + four_of(coded_word(b, run), 8)), with_parities(two_of_run(coded_word(b, 16 + run / 2), 7, run)), 64);
    case kIQ2_S: return iq2_quants(kIq2sAt + (two_of(field(b, 0, 16, run), 8) | two_of(field(b, 16, 4, run), 2) << 8), field(b, 8, 16, run));
    case kIQ2_XS: {
      const uvec2 bits = two_of(coded_word(b, run), 16);
      return iq2_quants(kIq2xsAt + (bits & 511u), with_parities(bits >> 9));
    }
    case kIQ2_XXS:
      return iq2_quants(kIq2xxsAt + two_of(field(b, run / 2 * 2, 16, run % 2), 8), with_parities(two_of_run(coded_word(b, run | 1), 7, run)));
    case kIQ1_S: {
      const uint rest = field(b, 8, 16, run / 2);
      return iq1_quants(b, run, two_of_run(rest, 3, run), uvec2(rest >> 15));
    }
    case kIQ1_M: {
      const uvec2 rests = two_of(field(b, 8, 8, run), 4);
      return iq1_quants(b, run, rests & 7u, rests >> 3);
    }
  }
  return uvec4(0);
}

Line odd_multiple(float factor, uint code, float step, float zero) { return Line(factor * ((2 * code + 1) * step), zero, 0); }

Line coded_line(Block b, uint run) {
  switch (b.format) {
    case kIQ4_NL: return Line(rest_half(b, 0), 128, 0);
    case kIQ4_XS: return Line(rest_half(b, 0) * (int(field(b, 1, 4, run / 2) | field(b, 0, 2, 8 + run / 2) << 4) - 32), 128, 0);
    case kMXFP4: {
      const uint exponent = uint(AT(Byte, b.rest));
      return Line(uintBitsToFloat(exponent < 2 ? 0x00200000u << exponent : exponent - 1 << 23), 12, 0);
    }
    case kNVFP4: {
      const uint bits = field(b, 0, 8, run);
      return Line(bits == 0x7F ? 0 : unpackHalf2x16((bits & 0x7Fu) << 7).x * 128, 12, 0);
    }
    case kIQ3_S: return odd_multiple(rest_half(b, 0), field(b, 26, 4, run / 2), 1, 16);
    case kIQ3_XXS: return odd_multiple(rest_half(b, 0), coded_word(b, 16 + run / 2) >> 28, 0.25, 64);
    case kIQ2_S: return odd_multiple(rest_half(b, 0), field(b, 18, 4, run), 0.125, 64);
    case kIQ2_XS: return odd_multiple(rest_half(b, 0), field(b, 16, 4, run), 0.125, 64);
    case kIQ2_XXS: return odd_multiple(rest_half(b, 0), coded_word(b, run | 1) >> 28, 0.125, 64);
    case kIQ1_S: return odd_multiple(rest_half(b, 0), field(b, 8, 16, run / 2) >> 12 & 7u, 0.125, 9);
    case kIQ1_M: {
      const uvec4 tops = uvec2(coded_word(b, 12), coded_word(b, 13)).xxyy >> uvec4(12, 28, 12, 28) & 15u;
      return odd_multiple(unpackHalf2x16(tops.x | tops.y << 4 | tops.z << 8 | tops.w << 12).x, field(b, 12, 16, run / 4) >> run % 4 * 3 & 7u, 0.125, 9);
    }
  }
  // A format with no description here gives NaN.
  return Line(uintBitsToFloat(0x7FC00000u), 0, 0);
}
