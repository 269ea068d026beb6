// Philox 4x32-10, as in random.hpp.

/// It is `value`, plus the word at the address `offset` unless that is 0.
struct Seed {
  uint64_t value;
  int64_t offset;
};

uvec4 philox(Seed seed, uint64_t counter, uint64_t lane) {
  uvec4 words = uvec4(unpackUint2x32(counter), unpackUint2x32(lane));
  if (seed.offset != 0) seed.value += load_bits(8, seed.offset);
  uvec2 key = unpackUint2x32(seed.value);
  [[unroll]] for (int round = 0; round < 10; ++round) {
    uvec2 high, low;
    umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), words.xz, high, low);
    words = uvec4(high.y ^ words.y ^ key.x, low.y, high.x ^ words.w ^ key.y, low.x);
    key += uvec2(0x9E3779B9u, 0xBB67AE85u);
  }
  return words;
}
