// Attention for a prompt on the matrix units, with an f16 cache. A workgroup owns 64 queries, or fewer of wide heads,
// and takes 64 keys at a time, straight from memory. Each of its four subgroups of 32 scores a quarter of the keys, and
// sums a quarter of the values' columns. Which thread holds which score is not known, so those go through shared
// memory, where a team of neighbouring threads turns one query's into weights.
#extension GL_KHR_shader_subgroup_shuffle : require

const uint kPiece = 16, kTileKeys = 64, kDown = kQueries / kPiece;
/// Pieces stay in registers only if their loops have literal bounds.
const uint kMostDown = 4, kSums = 8, kMostVectors = 9;
/// In 16 bytes. One of padding puts eight rows on different banks.
const uint kQueryPitch = kDim / 8 + 1, kScorePitch = kTileKeys / 4 + 1;
/// A query's weights replace the first half of its scores, and 16 copies of the factor of its earlier sums follow.
const uint kFactorsAt = kTileKeys / 8;

#define Piece(Type, Use) coopmat<Type, gl_ScopeSubgroup, kPiece, kPiece, Use>
#define SumPiece Piece(float, gl_MatrixUseAccumulator)
#define LeftPiece Piece(float16_t, gl_MatrixUseA)
#define RightPiece Piece(float16_t, gl_MatrixUseB)
const int kByRows = gl_CooperativeMatrixLayoutRowMajor, kByColumns = gl_CooperativeMatrixLayoutColumnMajor;
layout(buffer_reference, scalar, buffer_reference_align = 16) readonly buffer Quads { uvec4 values[]; };

shared uvec4 queries[kQueries * kQueryPitch], scores[kQueries * kScorePitch];
shared uvec2 ranges[kQueries];
shared float divisors[kQueries];

uint own_query, member;
uvec2 own_range;
float own_scale, top, total;

uint halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }
uvec4 halves(Vec8 x) { return uvec4(halves(x[0].xy), halves(x[0].zw), halves(x[1].xy), halves(x[1].zw)); }
float largest_of(vec4 x) { return max(max(x.x, x.y), max(x.z, x.w)); }

float team_max(float mine) {
  [[unroll]] for (uint distance = 1; distance < 8; distance *= 2) {
    if (distance < kTeam) mine = max(mine, subgroupShuffleXor(mine, distance));
  }
  return mine;
}

/// A query beyond f16's range is scaled down, and its scores up again.
void stage_query() {
  Vec8 held[kMostVectors];
  float largest = 0;
  [[unroll]] for (uint i = 0; i < kMostVectors; ++i) held[i] = load_vec8(q.dtype, row_of(q, own_query), min(8 * (member + i * kTeam), kDim - 8));
  [[unroll]] for (uint i = 0; i < kMostVectors; ++i) largest = max(largest, largest_of(max(abs(held[i][0]), abs(held[i][1]))));
  const float excess = max(1, team_max(largest) / 65500);
  own_scale = scale * excess;
  [[unroll]] for (uint i = 0; i < kMostVectors; ++i) {
    uvec4 words;
    [[unroll]] for (int k = 0; k < 4; ++k) words[k] = to_f16(held[i][k / 2][k % 2 * 2] / excess) | to_f16(held[i][k / 2][k % 2 * 2 + 1] / excess) << 16;
    if (member + i * kTeam < kDim / 8) queries[own_query * kQueryPitch + member + i * kTeam] = words;
  }
}

/// A bit for each of the 32 keys from `first` on.
uint bits_in(uvec2 range, uint first) {
  const uvec2 ends = clamp(range, first, first + 32) - first;
  return ends.x < ends.y ? ~0u >> 32 - (ends.y - ends.x) << ends.x : 0;
}

/// `rows` is the address of this subgroup's 16 keys.
void score_keys(int64_t rows) {
  SumPiece sums[kMostDown];
  [[unroll]] for (uint i = 0; i < kMostDown; ++i) sums[i] = SumPiece(0);
  [[dont_unroll]] for (uint first = 0; first < kDim / 8; first += 16) {
    RightPiece right[8];
    [[unroll]] for (uint k = 0; k < 8; ++k) coopMatLoad(right[k], Quads(uint64_t(rows)).values, min(first + 2 * k, kDim / 8 - 2), uint(keys.strides[2]) / 16, kByColumns);
    [[unroll]] for (uint k = 0; k < 8; ++k) {
      [[unroll]] for (uint i = 0; i < kMostDown; ++i) {
        if (i < kDown && first + 2 * k < kDim / 8) {
          LeftPiece left;
          coopMatLoad(left, queries, i * kPiece * kQueryPitch + first + 2 * k, kQueryPitch, kByRows);
          sums[i] = coopMatMulAdd(left, right[k], sums[i]);
        }
      }
    }
  }
  [[unroll]] for (uint i = 0; i < kMostDown; ++i) {
    if (i < kDown) coopMatStore(sums[i], scores, i * kPiece * kScorePitch + gl_SubgroupID * (kPiece / 4), kScorePitch, kByRows);
  }
}

/// The total is that of the rounded weights, as a driver may round them towards zero.
void soften(uint first) {
  const uint row = own_query * kScorePitch;
  vec4 held[2 * kMostDown];
  float highest = top;
  [[unroll]] for (uint i = 0; i < 2 * kMostDown; ++i) {
    if (i < 2 * kDown) {
      const uint quad = 2 * (member + i / 2 * kTeam) + i % 2;
      vec4 four = uintBitsToFloat(scores[row + quad]) * own_scale;
      if (kCapped) four = softcap * vec4(tanh_of(four.x / softcap), tanh_of(four.y / softcap), tanh_of(four.z / softcap), tanh_of(four.w / softcap));
      held[i] = mix(vec4(-INFINITY), four, lessThan(first + 4 * quad - own_range.x + uvec4(0, 1, 2, 3), uvec4(own_range.y - own_range.x)));
      highest = max(highest, largest_of(held[i]));
    }
  }
  highest = team_max(highest);
  const float fade = exp(top - highest);
  top = highest;
  total *= fade;
  subgroupBarrier();
  [[unroll]] for (uint i = 0; i < kMostDown; ++i) {
    if (i < kDown) {
      const uvec4 weights = halves(Vec8(exp(held[2 * i] - top), exp(held[2 * i + 1] - top)));
      total += sum_of(Vec8(unpackHalf2x16(weights.x), unpackHalf2x16(weights.y), unpackHalf2x16(weights.z), unpackHalf2x16(weights.w)));
      scores[row + member + i * kTeam] = weights;
    }
  }
  scores[row + kFactorsAt + member] = uvec4(floatBitsToUint(fade));
  if (kTeam == 2) scores[row + kFactorsAt + 2 + member] = uvec4(floatBitsToUint(fade));
}

/// The first column of this subgroup's `i`-th sums, which are those of the queries from `i % kDown * kPiece` on.
uint column_of(uint i) { return (i / kDown * 4 + gl_SubgroupID) * kPiece; }

void attend(uint set, uint part) {
  const uint lane = gl_SubgroupInvocationID;
  me = gl_SubgroupID * 32 + lane;
  own_query = me / kTeam, member = me % kTeam;
  own_range = exists(own_query) ? key_range((first_query + own_query) / group_size) : uvec2(0);
  stage_query();
  if (member == 0) ranges[own_query] = own_range;
  if (me < 2 * kPiece) scores[me] = uvec4(halves(vec2(me / 2)));
  barrier();
  // The number of the key that each of this thread's values of a piece belongs to.
  RightPiece key_numbers;
  coopMatLoad(key_numbers, scores, 0, 2, kByRows);
  const uvec4 two_ranges = uvec4(ranges[lane % kQueries], ranges[(lane + 32) % kQueries]);
  const uint last = subgroupMax(max(two_ranges.y, two_ranges.w));
  const uint lowest = subgroupMin(min(two_ranges.y > 0 ? two_ranges.x : last, two_ranges.w > 0 ? two_ranges.z : last));

  SumPiece sums[kSums];
  [[unroll]] for (uint i = 0; i < kSums; ++i) sums[i] = SumPiece(0);
  top = kLowest, total = 0;
  for (uint first = lowest / kTileKeys * kTileKeys; first < last; first += kTileKeys) {
    // Four lanes each find one piece. One that no query sees need not be there.
    const uvec2 seen_of_tile = subgroupOr(uvec2(bits_in(two_ranges.xy, first) | bits_in(two_ranges.zw, first), bits_in(two_ranges.xy, first + 32) | bits_in(two_ranges.zw, first + 32)));
    uint seen = ((lane & 2) == 0 ? seen_of_tile.x : seen_of_tile.y) >> (lane & 1) * kPiece & 0xFFFF;
    i64vec2 slot = i64vec2(0);
    if (seen != 0) slot = find_slot(paging, sequence, first + lane % 4 * kPiece);
    if (slot.x < 0) seen = 0, slot.x = 0;
    if (seen == 0) slot = i64vec2(0);
    const uvec2 key_rows = unpackUint2x32(cached_row(keys, slot, kv_head)), value_rows = unpackUint2x32(cached_row(values, slot, kv_head));
    barrier();
    score_keys(int64_t(packUint2x32(subgroupShuffle(key_rows, gl_SubgroupID))));
    barrier();
    soften(first);
    barrier();
    [[unroll]] for (uint i = 0; i < kSums; ++i) {
      SumPiece factors;
      coopMatLoad(factors, scores, i % kDown * kPiece * kScorePitch + kFactorsAt, kScorePitch, kByRows);
      sums[i] *= factors;
    }
    [[dont_unroll]] for (uint k = 0; k < kTileKeys / kPiece; ++k) {
      const uint its_seen = subgroupShuffle(seen, k);
      Quads rows = Quads(packUint2x32(subgroupShuffle(value_rows, k)));
      RightPiece right[kSums];
      [[unroll]] for (uint i = 0; i < kSums; ++i) {
        if (i % kDown == 0) coopMatLoad(right[i], rows.values, min(column_of(i), value_dim - kPiece) / 8, uint(values.strides[2]) / 16, kByRows);
      }
      RightPiece current;
      [[unroll]] for (uint i = 0; i < kSums; ++i) {
        if (i % kDown == 0) current = right[i];
        // A value that no query sees may hold NaN, which a weight of 0 would not remove.
        if (i % kDown == 0 && its_seen != 0xFFFF) {
          [[unroll]] for (int e = 0; e < current.length(); ++e) current[e] = mix(float16_t(0), current[e], (its_seen >> uint(key_numbers[e]) & 1) != 0);
        }
        LeftPiece left;
        coopMatLoad(left, scores, i % kDown * kPiece * kScorePitch + 2 * k, kScorePitch, kByRows);
        sums[i] = coopMatMulAdd(left, current, sums[i]);
      }
    }
  }

  [[unroll]] for (uint distance = 1; distance < 8; distance *= 2) {
    if (distance < kTeam) total += subgroupShuffleXor(total, distance);
  }
  if (member == 0) divisors[own_query] = with_sink(own_query, total, top);
  barrier();
  const uint room = gl_SubgroupID * (kPiece * kPiece / 4);
  [[dont_unroll]] for (uint piece = 0; piece < kSums && column_of(piece) < value_dim; ++piece) {
    [[unroll]] for (uint i = 0; i < kSums; ++i) {
      if (i == piece) coopMatStore(sums[i], scores, room, kPiece / 4, kByRows);
    }
    subgroupBarrier();
    const uint j = piece % kDown * kPiece + lane / 2;
    const Vec8 own = Vec8(uintBitsToFloat(scores[room + 2 * lane]), uintBitsToFloat(scores[room + 2 * lane + 1]));
    if (exists(j)) store_vec8(y.dtype, row_of(y, j), column_of(piece) + lane % 2 * 8, divisors[j] == 0 ? Vec8(0) : own / divisors[j]);
    subgroupBarrier();
  }
}
