#include "ops/attention/attention.hpp"

#include "args/ops/arange.hpp"
#include "args/ops/less.hpp"
#include "args/ops/maximum.hpp"
#include "args/ops/take.hpp"
#include "args/ops/where.hpp"
#include "core/integers.hpp"
#include "ops/faults.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

/// The decompositions hold this many scores at a time, which bounds their workspace.
constexpr int64_t kTileScores = int64_t{1} << 21;
constexpr int64_t kMaxKeys = int64_t{1} << 30;

void check_heads(const Check& check, const auto& op, int64_t heads, int64_t kv_heads) {
  require(kv_heads > 0 && heads % kv_heads == 0, "q has {} heads, expected a multiple of the {} key heads", heads,
          kv_heads);
  require(op.window.value_or(1) > 0, "window is {}, expected 1 or more", op.window.value_or(1));
  const double softcap = op.softcap.value_or(1);
  require(softcap > 0 && std::isnormal(static_cast<float>(softcap)), "softcap is {}, expected a positive number",
          softcap);
  check.shape(op.sinks, {heads}, "one for each head");
}

/// The queries [heads, tokens, dim] that share keys and values [keys, dim], and where their results go.
struct HeadGroup {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor y;
  Tensor sinks;
};

/// What to add to the scores of the queries [first, last): minus infinity where a key is hidden.
using BiasOfQueries = std::function<Term(int64_t first, int64_t last)>;

void attend(PlanBuilder& plan, const HeadGroup& group, double scale, std::optional<double> softcap,
            const BiasOfQueries& bias_of) {
  const int64_t heads = group.q.size(0);
  const int64_t keys = group.k.size(0);
  if (keys == 0) return copy_into(plan, Term(plan, 0.0).tensor().broadcast_to(group.y.shape()), group.y);
  const Term k(plan, group.k.swap_axes(0, 1));
  const Term v(plan, group.v);
  const Term hidden(plan, -kInfinity);
  const int64_t tile = ceil_div(kTileScores, heads * keys);
  for (int64_t first = 0; first < group.q.size(1); first += tile) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(first + tile, group.q.size(1));
    const Term bias(
        plan, as_dtype(plan, bias_of(first, last).tensor(), DType::f32).broadcast_to({heads, last - first, keys}));
    Term products = matmul(Term(plan, group.q.slice(1, first, last)), k) * scale;
    if (softcap) products = tanh(products / *softcap) * *softcap;
    const Term scores = where(hidden < bias, products + bias, -kInfinity);
    const Term top = scores.max({-1});
    const Term shift = where(hidden < top, top, 0);
    const Term powers = exp(scores - shift);
    Term total = powers.sum({-1});
    if (group.sinks) total = total + exp(k.with(group.sinks.expand_dims(1).expand_dims(2)) - shift);
    const Term seen(plan, (hidden < bias.max({0, 1})).tensor().try_reshape({keys, 1}));
    (matmul(powers, where(seen, v, 0)) / maximum(total, 1)).into(group.y.slice(1, first, last));
  }
}

/// Hides the keys after each query's place, if `causal`, and those outside its window.
Term hide_by_place(Term bias, const Term& key, const Term& place, bool causal, const std::optional<int64_t>& window) {
  if (causal) bias = where(key < place + 1.0, bias, -kInfinity);
  if (window) bias = where(place - static_cast<double>(*window) < key, bias, -kInfinity);
  return bias;
}

/// The positions, with -1 for each that is beyond the page table, which is reported. A query there sees nothing.
Tensor checked_positions(PlanBuilder& plan, const Tensor& positions, int64_t keys) {
  report_unless_below(plan, plan(Maximum{positions, Operand(0)}), std::max<int64_t>(keys, 1), Fault::cache_position);
  return plan(Where{plan(Less{positions, Operand(keys)}), positions, Operand(-1)});
}

/// The page table, with page 0 wherever no query looks. Any other entry out of range is reported, and becomes an index
/// for which `take` gives zeros.
Tensor checked_pages(PlanBuilder& plan, const PagedAttention& op, const Tensor& positions) {
  const int64_t pages = op.key_cache.size(0);
  const auto page_size = static_cast<double>(op.key_cache.size(2));
  const Term start = Term::range(plan, 0, op.page_table.size(1)) * page_size;
  const Term place(plan, positions.expand_dims(2));
  Term is_seen = where(start < place + 1.0, Term(plan, 1.0), 0);
  if (op.window) is_seen = where(place - static_cast<double>(*op.window) < start + (page_size - 1), is_seen, 0);
  const Tensor is_used = (Term(plan, 0.0) < is_seen.max({1})).tensor().select(1, 0);
  const Tensor used = plan(Where{is_used, op.page_table, Operand(0)});
  report_unless_below(plan, used, pages, Fault::cache_page);
  return plan(Where{plan(Less{used, Operand(0)}), Operand(pages), used});
}

Tensor sinks_of(const Tensor& sinks, int64_t kv_head, int64_t group_size) {
  return sinks ? sinks.slice(0, kv_head * group_size, (kv_head + 1) * group_size) : sinks;
}

/// A flat list as [sequences, tokens], in which each sequence has all tokens, and those of the others are padding.
Tensor spread_positions(PlanBuilder& plan, const PagedAttention& op) {
  const int64_t sequences = op.page_table.size(0);
  const int64_t tokens = op.q.size(1);
  const Tensor firsts = op.starts.slice(0, 0, sequences).expand_dims(1);
  const Tensor ends = op.starts.slice(0, 1, sequences + 1).expand_dims(1);
  report_unless_running_sum(plan, op.starts, tokens);
  const Tensor token = plan(Arange{.start = tokens});
  return plan(
      Where{plan(Less{token, firsts}), Operand(-1), plan(Where{plan(Less{token, ends}), op.positions, Operand(-1)})});
}

}  // namespace

void infer(Attention& op, const Check& check) {
  for (const Tensor* each : {&op.q, &op.k, &op.v}) check.rank(*each, 4, "[batch, heads, tokens, dim]");
  check.shape(op.k, op.k.shape().with(0, op.q.size(0)).with(3, op.q.size(3)), "the batch and dim of q");
  check.shape(op.v, op.k.shape().with(3, op.v.size(3)), "the batch, heads and tokens of k");
  check_heads(check, op, op.q.size(1), op.k.size(1));
  require(op.k.size(2) <= kMaxKeys, "k has {} keys, above the limit of {}", op.k.size(2), kMaxKeys);
  check.broadcasts(op.mask, op.q.shape().with(3, op.k.size(2)));
  check.shape(op.key_lengths, {op.q.size(0)}, "one for each entry of the batch");
  require(op.offset.value_or(0) >= -kMaxSize && op.offset.value_or(0) <= kMaxSize, "offset {} is out of range",
          op.offset.value_or(0));
  check.output(op.y, op.q.shape().with(3, op.v.size(3)));
}

void decompose(const Attention& op, PlanBuilder& plan) {
  const int64_t group_size = op.q.size(1) / op.k.size(1);
  const int64_t keys = op.k.size(2);
  const Term key = Term::range(plan, 0, keys);
  Tensor lengths;
  if (op.key_lengths) {
    report_unless_below(plan, op.key_lengths, keys + 1, Fault::key_length);
    lengths = plan(Where{plan(Less{op.key_lengths, Operand(keys + 1)}), op.key_lengths, Operand(0)});
  }
  for (int64_t batch = 0; batch < op.q.size(0); ++batch) {
    for (int64_t head = 0; head < op.k.size(1); ++head) {
      const PlanBuilder::Scope scope(plan);
      const auto group = [&](const Tensor& x) {
        return x.select(0, batch).slice(0, head * group_size, (head + 1) * group_size);
      };
      const Term length = lengths ? key.with(lengths.select(0, batch)) : key.with(double(keys));
      const Term offset = op.offset ? key.with(double(*op.offset)) : length - double(op.q.size(2));
      const auto bias_of = [&](int64_t first, int64_t last) {
        Term bias(plan, 0.0);
        if (op.mask) {
          const Term mask(plan, group(op.mask.broadcast_to(op.q.shape().with(3, keys))).slice(1, first, last));
          bias = op.mask.dtype() == DType::boolean ? where(mask, bias, -kInfinity) : mask;
        }
        const Term place = offset + Term::range(plan, first, last).tensor().expand_dims(1);
        return hide_by_place(where(key < length, bias, -kInfinity), key, place, op.causal, op.window);
      };
      const HeadGroup heads{group(op.q), op.k.select(0, batch).select(0, head), op.v.select(0, batch).select(0, head),
                            group(op.y), sinks_of(op.sinks, head, group_size)};
      attend(plan, heads, attention_scale(op), op.softcap, bias_of);
    }
  }
}

void check_paging(const Check& check, const Tensor& x, const Tensor& cache, const Tensor& page_table,
                  const Tensor& positions, const Tensor& starts) {
  check.rank(cache, 4, "[pages, kv_heads, page_size, dim]");
  require(cache.elements() > 0, "{} has shape {}, which holds nothing", check.name_of(cache), cache.shape());
  check.rank(page_table, 2, "[sequences, pages]");
  if (starts) {
    require(x.size(0) == 1 && page_table.size(0) > 0,
            "with starts, q has a first axis of 1 and page_table has rows, but they have {} and {}", x.size(0),
            page_table.size(0));
    check.shape(starts, {page_table.size(0) + 1}, "one more than the rows of page_table");
  } else {
    check.shape(page_table, page_table.shape().with(0, x.size(0)), "one row for each sequence");
  }
  require(checked_product(page_table.size(1), cache.size(2)) <= kMaxKeys, "page_table has room for more than {} keys",
          kMaxKeys);
  check.shape(positions, {x.size(0), x.size(1)}, "[sequences, tokens]");
}

void infer(PagedAttention& op, const Check& check) {
  check.rank(op.q, 4, "[sequences, tokens, heads, dim]");
  check_paging(check, op.q, op.key_cache, op.page_table, op.positions, op.starts);
  check.shape(op.key_cache, op.key_cache.shape().with(3, op.q.size(3)), "the dim of q");
  check.rank(op.value_cache, 4, "[pages, kv_heads, page_size, dim]");
  check.shape(op.value_cache, op.key_cache.shape().with(3, op.value_cache.size(3)),
              "the pages, heads and slots of key_cache");
  check_heads(check, op, op.q.size(2), op.key_cache.size(1));
  check.output(op.y, op.q.shape().with(3, op.value_cache.size(3)));
}

void decompose(const PagedAttention& op, PlanBuilder& plan) {
  const int64_t group_size = op.q.size(2) / op.key_cache.size(1);
  const int64_t keys = op.page_table.size(1) * op.key_cache.size(2);
  const Term key = Term::range(plan, 0, keys);
  const Tensor positions = checked_positions(plan, op.starts ? spread_positions(plan, op) : op.positions, keys);
  const Tensor page_table = checked_pages(plan, op, positions);
  const int64_t sequences = page_table.size(0);
  const Tensor q = op.q.broadcast_to(op.q.shape().with(0, sequences));
  const Tensor y = op.starts ? plan.temporary(op.y.shape().with(0, sequences), DType::f32) : op.y;
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (int64_t head = 0; head < op.key_cache.size(1); ++head) {
      const PlanBuilder::Scope scope(plan);
      const auto group = [&](const Tensor& x) {
        return x.select(0, sequence).slice(1, head * group_size, (head + 1) * group_size).swap_axes(0, 1);
      };
      const auto gathered = [&](const Tensor& cache) {
        const Take pages{.x = cache.select(1, head), .indices = page_table.select(0, sequence), .axis = 0};
        return plan(pages).try_reshape({keys, cache.size(3)});
      };
      const auto bias_of = [&](int64_t first, int64_t last) {
        const Term place(plan, positions.select(0, sequence).slice(0, first, last).expand_dims(1));
        return hide_by_place(Term(plan, 0.0), key, place, true, op.window);
      };
      const HeadGroup heads{group(q), gathered(op.key_cache), gathered(op.value_cache), group(y),
                            sinks_of(op.sinks, head, group_size)};
      attend(plan, heads, attention_scale(op), op.softcap, bias_of);
    }
  }
  if (!op.starts) return;
  // Padding may have met another sequence's NaN.
  const Term is_own = Term(plan, -1.0) < Term(plan, positions.expand_dims(2).expand_dims(3));
  where(is_own, Term(plan, y), 0).sum({0}).into(op.y);
}

void infer(WriteCache& op, const Check& check) {
  check.rank(op.x, 4, "[sequences, tokens, kv_heads, dim]");
  check_paging(check, op.x, op.cache, op.page_table, op.positions);
  check.shape(op.x, op.x.shape().with(2, op.cache.size(1)).with(3, op.cache.size(3)), "the heads and dim of cache");
}

}  // namespace frit::ops
