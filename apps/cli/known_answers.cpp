// Operators are called by name, so that this links in a build that has only some of them.
#include "known_answers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frit/schema.hpp"
#include "known_inputs.hpp"

namespace frit::cli {
namespace {

using Values = std::vector<double>;
using Row = std::span<const double>;

constexpr double kEps = 1e-5;
/// A weight's rows: more than one workgroup's share, and no whole number of tiles.
constexpr int64_t kOutputs = 72;
/// Columns that give work to every lane of the widest subgroup, and in several steps to those of the usual ones.
constexpr int64_t kLongRow = 8448;

// The arithmetic of the host

Row row_at(const Values& matrix, int64_t row, int64_t width) { return Row(matrix).subspan(row * width, width); }

double dot(Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// What `function` gives for each row, joined.
Values map_rows(const Values& matrix, int64_t width, const std::function<Values(Row)>& function) {
  Values joined;
  for (int64_t row = 0; row < std::ssize(matrix) / width; ++row)
    std::ranges::copy(function(row_at(matrix, row, width)), std::back_inserter(joined));
  return joined;
}

Values product_of(Row x, const Values& weight) {
  return map_rows(weight, std::ssize(x), [&](Row row) { return Values{dot(x, row)}; });
}

Values softmax_of(Row x) {
  const double top = std::ranges::max(x);
  Values y;
  for (const double value : x) y.push_back(std::exp(value - top));
  const double total = std::reduce(y.begin(), y.end());
  for (double& value : y) value /= total;
  return y;
}

Values norm_of(Row x, const Values& weight, bool centred) {
  const auto count = static_cast<double>(x.size());
  const double mean = centred ? std::reduce(x.begin(), x.end()) / count : 0;
  Values y;
  for (const double value : x) y.push_back(value - mean);
  const double scale = 1 / std::sqrt(dot(y, y) / count + kEps);
  for (size_t i = 0; i < y.size(); ++i) y[i] *= scale * weight[i];
  return y;
}

/// The indices from the largest value down. Equal values keep their order.
Values descending_order(Row x) {
  std::vector<int> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return x[i]; });
  return {order.begin(), order.end()};
}

// The problems

Answers linear_answers(Device device, DType dtype, int64_t rows, int64_t columns) {
  KnownInputs inputs(device);
  const Known weight = inputs.weight(kOutputs, columns, dtype);
  const Known x = inputs.dense({rows, columns}, is_block(dtype) ? DType::f32 : dtype);
  return {values_of(first_output(Call("linear").set("x", x.tensor).set("weight", weight.tensor))),
          map_rows(x.values, columns, [&](Row row) { return product_of(row, weight.values); }), kOutputs};
}

Answers gate_up_answers(Device device, DType dtype) {
  KnownInputs inputs(device);
  const Known x = inputs.dense({1, kLongRow});
  // It is small enough that the gates do not saturate.
  const Known scales = inputs.dense({kLongRow}, DType::f32, 1.0 / 64);
  const Known gate = inputs.weight(kOutputs, kLongRow, dtype);
  const Known up = inputs.weight(kOutputs, kLongRow, dtype);
  const Values normed = norm_of(x.values, scales.values, false);
  const Values gates = product_of(normed, gate.values);
  Values expected = product_of(normed, up.values);
  for (int64_t i = 0; i < kOutputs; ++i) expected[i] *= gates[i] / (1 + std::exp(-gates[i]));
  Call call("norm_gate_up");
  call.set("x", x.tensor).set("norm_weight", scales.tensor).set("eps", kEps);
  call.set("gate_weight", gate.tensor).set("up_weight", up.tensor);
  return {values_of(first_output(call)), expected, kOutputs};
}

/// The last `tokens` of one sequence attend to its `keys`, whose pages lie in the cache from the last to the first.
Answers attention_answers(Device device, DType dtype, int64_t tokens, int64_t keys, int64_t dim) {
  constexpr int64_t kHeads = 8;
  constexpr int64_t kKvHeads = 2;
  constexpr int64_t kPageSize = 16;
  const int64_t pages = (keys + kPageSize - 1) / kPageSize;
  KnownInputs inputs(device);
  const Known q = inputs.dense({1, tokens, kHeads, dim}, dtype, 4);
  const Known k = inputs.dense({pages, kKvHeads, kPageSize, dim}, dtype);
  const Known v = inputs.dense({pages, kKvHeads, kPageSize, dim}, dtype);
  std::vector<int32_t> table(pages);
  std::vector<int32_t> positions(tokens);
  std::iota(table.rbegin(), table.rend(), 0);
  std::iota(positions.begin(), positions.end(), keys - tokens);

  Values expected(q.values.size());
  for (int64_t query = 0; query < tokens * kHeads; ++query) {
    const int64_t kv_head = query % kHeads / (kHeads / kKvHeads);
    const auto cached = [&](const Known& cache, int64_t key) {
      return row_at(cache.values, (table[key / kPageSize] * kKvHeads + kv_head) * kPageSize + key % kPageSize, dim);
    };
    Values scores;
    for (int64_t key = 0; key <= positions[query / kHeads]; ++key)
      scores.push_back(dot(row_at(q.values, query, dim), cached(k, key)) / std::sqrt(dim));
    const Values weights = softmax_of(scores);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      for (int64_t i = 0; i < dim; ++i) expected[query * dim + i] += weights[key] * cached(v, key)[i];
    }
  }
  Call call("paged_attention");
  call.set("q", q.tensor).set("key_cache", k.tensor).set("value_cache", v.tensor);
  call.set("page_table", inputs.indices(table, {1, pages})).set("positions", inputs.indices(positions, {1, tokens}));
  return {values_of(first_output(call)), expected, dim};
}

Answers norm_answers(Device device, std::string_view name, int64_t width) {
  KnownInputs inputs(device);
  const Known x = inputs.dense({5, width});
  const Known weight = inputs.dense({width});
  return {values_of(first_output(Call(name).set("x", x.tensor).set("weight", weight.tensor).set("eps", kEps))),
          map_rows(x.values, width, [&](Row row) { return norm_of(row, weight.values, name == "layer_norm"); }), width};
}

Answers softmax_answers(Device device, int64_t width) {
  const Known x = KnownInputs(device).dense({5, width}, DType::f32, 4);
  return {values_of(first_output(Call("softmax").set("x", x.tensor))), map_rows(x.values, width, softmax_of), width};
}

Answers rope_answers(Device device) {
  constexpr int64_t kTokens = 19;
  constexpr int64_t kHeads = 3;
  constexpr int64_t kPairs = 64;
  constexpr double kBase = 10000;
  const Known x = KnownInputs(device).dense({kTokens, kHeads, 2 * kPairs});
  Values expected(x.values.size());
  for (int64_t row = 0; row < kTokens * kHeads; ++row) {
    const int64_t position = row / kHeads;
    for (int64_t pair = 0; pair < kPairs; ++pair) {
      const double angle = static_cast<double>(position) * std::pow(kBase, -static_cast<double>(pair) / kPairs);
      const int64_t first = row * 2 * kPairs + pair;
      const int64_t second = first + kPairs;
      expected[first] = x.values[first] * std::cos(angle) - x.values[second] * std::sin(angle);
      expected[second] = x.values[first] * std::sin(angle) + x.values[second] * std::cos(angle);
    }
  }
  return {values_of(first_output(Call("rope").set("x", x.tensor).set("base", kBase))), expected, 2 * kPairs};
}

Answers sum_answers(Device device) {
  constexpr int64_t kRows = 7;
  constexpr int64_t kWidth = 50001;
  const Known x = KnownInputs(device).dense({kRows, kWidth});
  return {values_of(first_output(Call("sum").set("x", x.tensor).set("axis", Shape{1}))),
          map_rows(x.values, kWidth, [](Row row) { return Values{std::reduce(row.begin(), row.end())}; }), kRows};
}

Answers argsort_answers(Device device) {
  constexpr int64_t kWidth = 3001;
  const Known x = KnownInputs(device).dense({3, kWidth});
  return {values_of(first_output(Call("argsort").set("x", x.tensor).set("descending", true))),
          map_rows(x.values, kWidth, descending_order), kWidth};
}

Answers greedy_answers(Device device) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kVocabulary = 32003;
  const Known logits = KnownInputs(device).dense({kRows, kVocabulary});
  return {values_of(first_output(Call("sample").set("logits", logits.tensor).set("temperature", 0.0))),
          map_rows(logits.values, kVocabulary, [](Row row) { return Values{descending_order(row)[0]}; }), kRows};
}

/// How often each token is drawn, against its probability.
Answers top_k_answers(Device device) {
  constexpr int64_t kDraws = 512;
  constexpr int64_t kVocabulary = 40;
  constexpr int64_t kTopK = 4;
  const Known logits = KnownInputs(device).dense({kVocabulary}, DType::f32, 4);
  Values kept = logits.values;
  const Values order = descending_order(kept);
  for (const double token : Row(order).subspan(kTopK)) kept[static_cast<size_t>(token)] = -HUGE_VAL;
  Call call("sample");
  call.set("logits", logits.tensor.broadcast_to({kDraws, kVocabulary})).set("top_k", kTopK).set("seed", int64_t{1});
  const Values drawn = values_of(first_output(call));
  Values shares;
  for (int token = 0; token < kVocabulary; ++token)
    shares.push_back(static_cast<double>(std::ranges::count(drawn, token)) / kDraws);
  return {shares, softmax_of(kept), kVocabulary};
}

// The list

/// Two steps of a 16-bit result, room for a long sum in f32, and what docs/tensors.md promises of a quantised product.
double tolerance_of(DType dtype) {
  if (is_block(dtype)) return 2e-2;
  return dtype == DType::bf16 ? 0x1p-6 : dtype == DType::f16 ? 0x1p-9 : 1e-5;
}

bool is_built(std::string_view name) {
  return std::ranges::any_of(operators(),
                             [&](const Schema* each) { return each->name == name && !each->fields.empty(); });
}

class Problems {
 public:
  std::vector<Problem> all() && {
    if (is_built("linear")) add_products();
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
      const double tolerance = tolerance_of(dtype);
      add("paged_attention", fmt::format("{}, prefill", name(dtype)), tolerance, attention_answers, dtype, 75, 90, 128);
      add("paged_attention", fmt::format("{}, decode", name(dtype)), tolerance, attention_answers, dtype, 1, 700, 128);
    }
    const double tolerance = tolerance_of(DType::f32);
    for (const int64_t width : {111, 5120}) {
      const std::string detail = fmt::format("of {} columns", width);
      for (const char* name : {"rms_norm", "layer_norm"}) add(name, detail, tolerance, norm_answers, name, width);
      add("softmax", detail, tolerance, softmax_answers, width);
    }
    add("rope", "of 19 tokens", tolerance, rope_answers);
    add("sum", "of rows", tolerance, sum_answers);
    add("argsort", "of rows", 0, argsort_answers);
    add("sample", "greedily", 0, greedy_answers);
    // Chance alone gives 512 draws of four tokens an error of about 0.07.
    add("sample", "with top_k", 0.25, top_k_answers);
    return std::move(problems_);
  }

 private:
  template <class Solve, class... Arguments>
  void add(std::string_view name, std::string_view detail, double tolerance, Solve solve, Arguments... arguments) {
    if (!is_built(name)) return;
    problems_.push_back(
        {fmt::format("{} {}", name, detail), tolerance, [=](Device device) { return solve(device, arguments...); }});
  }

  void add_products() {
    // Rows and columns. The backends change kernels above 4, 8, 24 and 1,024 rows.
    constexpr std::array<std::pair<int64_t, int64_t>, 4> kShapes{
        {{1, kLongRow}, {4, kLongRow}, {19, 768}, {1030, 256}}};
    const DTypeSet weights = Call("linear").field("weight").dtypes;
    for (size_t i = 0; i < kDTypes.size(); ++i) {
      const auto dtype = static_cast<DType>(i);
      if (!weights.contains(dtype)) continue;
      for (const auto& [rows, columns] : kShapes) {
        add("linear", fmt::format("{}, {} {}", name(dtype), rows, rows == 1 ? "row" : "rows"), tolerance_of(dtype),
            linear_answers, dtype, rows, columns);
      }
    }
    // Each factor of the result has a product's error.
    add("norm_gate_up", "q4_k, 1 row", 2 * tolerance_of(DType::q4_k), gate_up_answers, DType::q4_k);
  }

  std::vector<Problem> problems_;
};

}  // namespace

double Answers::error() const {
  Values differences(expected.size());
  std::ranges::transform(actual, expected, differences.begin(), std::minus());
  double worst = 0;
  for (int64_t row = 0; row < std::ssize(expected) / width; ++row) {
    const Row wrong = row_at(differences, row, width);
    const Row right = row_at(expected, row, width);
    const double relative = std::sqrt(dot(wrong, wrong) / dot(right, right));
    worst = std::isnan(relative) ? HUGE_VAL : std::max(worst, relative);
  }
  return worst;
}

std::vector<Problem> known_problems() { return Problems().all(); }

}  // namespace frit::cli
