// Philox 4x32-10, as in random.hpp.
uvec4 philox(uint64_t seed, uint64_t counter, uint64_t lane) {
  uvec4 words = uvec4(unpackUint2x32(counter), unpackUint2x32(lane));
  uvec2 key = unpackUint2x32(seed);
  [[unroll]] for (int round = 0; round < 10; ++round) {
    uvec2 high, low;
    umulExtended(uvec2(0xD2511F53u, 0xCD9E8D57u), words.xz, high, low);
    words = uvec4(high.y ^ words.y ^ key.x, low.y, high.x ^ words.w ^ key.y, low.x);
    key += uvec2(0x9E3779B9u, 0xBB67AE85u);
  }
  return words;
}
