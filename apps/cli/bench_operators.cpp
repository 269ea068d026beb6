// frit bench ops
#include <fmt/core.h>

#include <random>

#include "commands.hpp"
#include "frit/ops.hpp"
#include "json_output.hpp"
#include "timing.hpp"

namespace frit::cli {
namespace {

constexpr int64_t kWidth = 4096;
constexpr int64_t kHeadDim = 128;

struct Case {
  std::string name;
  Plan plan;
  /// The least that it must read and write.
  size_t bytes;
  double operations = 0;
};

/// Bytes below 0x20 make every f16 scale small and finite, and speed does not depend on the values.
Tensor random_blocks(const Shape& shape, DType dtype, Device device) {
  std::vector<uint64_t> words(Tensor::describe(shape, dtype).bytes() / sizeof(uint64_t));
  std::mt19937_64 random(0);
  for (uint64_t& word : words) word = random() & 0x1F1F1F1F1F1F1F1FU;
  return pack(Tensor::from_host(words.data(), shape, dtype, device));
}

/// On a GPU the sizes are far beyond its cache. A CPU with a large last-level cache may hold part of them.
void for_each_case(Device device, const std::function<void(const Case&)>& visit) {
  const int64_t rows = device.is_cpu() ? 4096 : 32768;
  const auto normal = [&](const Shape& shape, DType dtype = DType::bf16) {
    return randn(shape, {.seed = shape.elements(), .dtype = dtype, .device = device});
  };
  const Tensor x = normal({rows, kWidth});
  const Tensor other = copy(x);
  const Tensor weight = normal({kWidth});
  const size_t size = x.bytes();
  visit({"copy", plan_copy(x), 2 * size});
  visit({"silu_mul", plan_silu_mul(x, other), 3 * size});
  visit({"add_relu", plan_add_relu(x, other), 3 * size});
  visit({"bias_gelu", plan_bias_gelu(x, weight), 2 * size});
  visit({"rms_norm", plan_rms_norm(x, weight), 2 * size});
  visit({"add_rms_norm", plan_add_rms_norm(x, other, weight), 4 * size});
  visit({"layer_norm", plan_layer_norm(x, weight, weight), 2 * size});
  visit({"softmax", plan_softmax(x), 2 * size});
  visit({"rope", plan_rope(x.reshape({rows, -1, kHeadDim})), 2 * size});

  const Tensor token = normal({1, kWidth}, DType::f32);
  const int64_t prompt = device.is_cpu() ? 64 : 512;
  visit({"linear bf16, 1 row", plan_linear(token, x), size});
  for (auto number = static_cast<size_t>(DType::q4_0); number < kDTypes.size(); ++number) {
    const auto dtype = static_cast<DType>(number);
    const Tensor matrix = random_blocks({4 * rows, kWidth}, dtype, device);
    const Tensor part = matrix.slice(0, 0, rows / 2);
    visit({fmt::format("linear {}, 1 row", name(dtype)), plan_linear(token, matrix), matrix.bytes()});
    visit({fmt::format("linear {}, {} rows", name(dtype), prompt),
           plan_linear(normal({prompt, kWidth}, DType::f32), part), part.bytes(),
           2.0 * static_cast<double>(prompt * part.elements())});
  }

  const int64_t tokens = rows / 8;
  const Tensor q = normal({1, 32, tokens, kHeadDim});
  const Tensor kv = normal({1, 8, tokens, kHeadDim});
  visit({fmt::format("causal attention, {} tokens", tokens), plan_attention(q, kv, kv, {}, {.causal = true}),
         2 * (q.bytes() + kv.bytes()), 2.0 * static_cast<double>(tokens * q.elements())});
}

}  // namespace

void bench_operators(const DeviceArguments& arguments, bool json) {
  constexpr int kRounds = 7;
  const Device device = arguments.apply();
  const Stream stream = Stream::current(device);
  const int repeats = device.is_cpu() ? 1 : 20;
  Json report = Json::array();
  Table rows{{"operator", "microseconds", "GB/s", "GFLOP/s"}};
  for_each_case(device, [&](const Case& each) {
    const Timing timing = measure(kRounds, [&] {
      for (int i = 0; i < repeats; ++i) each.plan.run();
      stream.synchronize();
    });
    const double seconds = timing.median_seconds / repeats;
    const double bandwidth = static_cast<double>(each.bytes) / seconds / 1e9;
    const double arithmetic = each.operations / seconds / 1e9;
    report.push_back({{"operator", each.name},
                      {"device", device.id()},
                      {"seconds", seconds},
                      {"spread", timing.spread},
                      {"gigabytes_per_second", bandwidth},
                      {"gigaflops", arithmetic > 0 ? Json(arithmetic) : Json()}});
    rows.push_back({each.name, fmt::format("{:.1f}", seconds * 1e6), fmt::format("{:.1f}", bandwidth),
                    arithmetic > 0 ? fmt::format("{:.0f}", arithmetic) : "-"});
  });
  json ? print_json(report) : print_table(rows);
}

}  // namespace frit::cli
