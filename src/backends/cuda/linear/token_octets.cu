// A warp owns two spans of a token. A block is small enough to move in beside one of the product before it.
#include "cuda/linear/token_octets.hpp"
#include "cuda/linear/token_spans.cuh"

namespace frit::cuda {
namespace {

constexpr int kThreads = 4 * kWarp;
constexpr int kBlockValues = 2 * kThreads * kVec8;

struct Rounding {
  Products products;
  std::byte* octets;
  float* squares;
  int tile_height;
  int blocks_each;
};

__device__ void store(const RoundedVec8& x, int token, RoundedOctet& octet) {
  const int group = lane() / 4;
  auto* words = reinterpret_cast<uint32_t*>(&octet.quants[group / 2][4 * token + lane() % 2 * 2]) + lane() / 2 % 4;
  words[0] = x.quants.x;
  words[4] = x.quants.y;
  float* record = &octet.groups[group][token / 2].x + token % 2;
  if (lane() % 4 == 0) record[0] = x.scale, record[2] = x.own_sum + x.other_sum;
}

__device__ void store(const NarrowVec8& x, int token, NarrowOctet& octet) {
  octet.pieces[lane() / 4][4 * token + lane() % 4] = x.values;
  if (lane() == 0) octet.scales[token] = x.scale;
}

template <class Octet>
__global__ __launch_bounds__(kThreads, 8) void round_tokens(const __grid_constant__ Rounding r) {
  const Products& p = r.products;
  const int place = blockIdx.x / r.blocks_each;
  const int tile_number = place / r.tile_height;
  const int token = place % r.tile_height;
  const unsigned first = blockIdx.x % r.blocks_each * kBlockValues + threadIdx.x * kVec8;
  const unsigned end = ::min(p.spans * kSpanValues, first + 1 + kThreads * kVec8);
  const int across = r.tile_height / kOctetTokens;
  Octet* octets = reinterpret_cast<Octet*>(r.octets) + int64_t{tile_number} * p.spans * across + token / kOctetTokens;
  warm_up(r);
  wait_for_previous_grid();
  const RowTile tile = p.token_tile(tile_number, r.tile_height);
  if (token >= tile.rows || tile.expert < 0) return;
  const auto take = [&](const SpanPair& pair) {
    std::conditional_t<std::is_same_v<Octet, RoundedOctet>, RoundedVec8, NarrowVec8> rounded[2];
    if constexpr (std::is_same_v<Octet, RoundedOctet>) {
      round_to_bytes(pair, rounded);
    } else {
      for_both([&](int k) { rounded[k] = round_to_halves(pair.values[k], p.matrices[0].dtype); });
    }
    for_both([&](int k) {
      const int span = pair.columns[k] / kSpanValues;
      if (span >= p.spans) return;
      store(rounded[k], token % kOctetTokens, octets[span * across]);
      if (p.norm_weight && lane() == 0) r.squares[int64_t{place} * p.spans + span] = pair.squares[k];
    });
  };
  read_token<2>(p, p.input(tile.first + token), first, kThreads * kVec8, end, take);
}

}  // namespace

TokenOctets plan_token_octets(const Projection& call, int tile_height, const RowTiles& tiles, PlanBuilder& plan) {
  const bool has_quants = kernels::has_quants(call.matrices[0].weight.dtype());
  const int64_t spans = ceil_div(call.x.size(1), kSpanValues);
  const int64_t places = call.counts ? tiles.tiles.size(0) * tile_height : call.tokens();
  const int64_t octets = round_up(places, tile_height) / kOctetTokens * spans;
  require(octets <= INT32_MAX, "the product has {} spans of tokens, above the limit of 2^31 - 1", octets);
  const TokenOctets rounded{
      plan.temporary({octets, int64_t(has_quants ? sizeof(RoundedOctet) : sizeof(NarrowOctet))}, DType::u8),
      plan.temporary({call.norm_weight ? places : 0, spans}, DType::f32)};
  const int blocks_each = ceil_div(call.x.size(1), kBlockValues);
  const auto kernel = has_quants ? round_tokens<RoundedOctet> : round_tokens<NarrowOctet>;
  Gpu::of(plan).allow_shared_memory(reinterpret_cast<const void*>(kernel));
  plan.launch([=](const Run& run) {
    launch(run, kernel, {places * blocks_each, kThreads},
           {Products::bind(run, call, tiles), run.data(rounded.octets), run.data<float>(rounded.squares), tile_height,
            blocks_each});
  });
  return rounded;
}

}  // namespace frit::cuda
