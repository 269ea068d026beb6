#include "profile.hpp"

#include <fmt/core.h>

#include <set>

#include "frit/trace.hpp"

namespace frit::cli {
namespace {

std::vector<int64_t> indices_of(const Tensor& tensor) { return tensor.astype(DType::i64).to_vector<int64_t>(); }

/// Each query meets the keys up to its position, and a sequence's keys and values are read once.
Demand demand_of_cache(const Plan& attention) {
  const Tensor q = attention.tensor("q");
  const Tensor keys = attention.tensor("key_cache");
  const double token_bytes = 2 * static_cast<double>(keys.bytes()) / static_cast<double>(keys.size(0) * keys.size(2));
  const std::vector<int64_t> positions = indices_of(attention.tensor("positions"));
  Demand demand{.dtype = DType::bf16};
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    const auto seen = static_cast<double>(positions[i] + 1);
    demand.operations += 4 * seen * static_cast<double>(q.size(2) * q.size(3));
    if ((i + 1) % q.size(1) == 0) demand.bytes += seen * token_bytes;
  }
  return demand;
}

bool is_weight(const Field& field, const Tensor& tensor) { return field.name.ends_with("weight") && tensor.rank() > 1; }

/// Only the parts of caches, tables and experts that the call reads count.
Demand demand_of(const TracedCall& call) {
  const Plan& plan = call.plan;
  Demand demand = call.schema->name == "paged_attention" ? demand_of_cache(plan) : Demand();
  for (const Field& field : call.schema->fields) {
    const Tensor tensor = field.is_tensor() ? plan.tensor(field.name) : Tensor();
    if (!tensor || tensor.as_number() || field.name.ends_with("cache") || field.name == "table") continue;
    double share_read = 1;
    if (is_weight(field, tensor)) {
      const Tensor x = plan.tensor("x");
      auto uses = static_cast<double>(x.shape().without(-1).elements());
      if (call.schema->name == "moe_experts") {
        const std::vector<int64_t> ids = indices_of(plan.tensor("expert_ids"));
        const double experts = static_cast<double>(plan.tensor("down_weight").shape().without(-1).elements()) /
                               static_cast<double>(x.size(1));
        share_read = static_cast<double>(std::set(ids.begin(), ids.end()).size()) / experts;
        uses = static_cast<double>(ids.size()) / experts;
      }
      demand.operations += 2 * uses * static_cast<double>(tensor.elements());
      demand.dtype = tensor.dtype();
    }
    demand.bytes += share_read * static_cast<double>(tensor.bytes());
  }
  return demand;
}

/// The operator with its weights, such as "linear_add q4_k 4096x14336".
std::string label_of(const TracedCall& call) {
  std::string label(call.schema->name);
  for (const Field& field : call.schema->fields) {
    const Tensor tensor = field.is_tensor() ? call.plan.tensor(field.name) : Tensor();
    if (!tensor || !is_weight(field, tensor)) continue;
    const std::string part =
        fmt::format(" {} {}x{}", name(tensor.dtype()), tensor.shape().without(-1).elements(), tensor.size(-1));
    if (!label.ends_with(part)) label += part;
  }
  return label;
}

}  // namespace

Json profile(const std::function<void()>& step, const Limits& limits) {
  std::map<std::string, std::vector<TracedCall>> groups;
  for (const TracedCall& call : trace(step)) groups[label_of(call)].push_back(call);
  std::vector<Json> rows;
  for (const auto& group : groups) {
    const std::vector<TracedCall>& calls = group.second;
    Demand demand;
    const Graph graph = Stream::current(limits.device).capture([&] {
      for (const TracedCall& call : calls) call.plan.run();
    });
    for (const TracedCall& call : calls) {
      const Demand own = demand_of(call);
      demand = {demand.bytes + own.bytes, demand.operations + own.operations, own.dtype};
    }
    const auto replay = [&] { graph.replay(); };
    Json& row = rows.emplace_back(Json{{"operator", group.first}, {"calls", calls.size()}});
    row.update(limits.judge(demand, time_work(limits.device, replay, limits.warm_up)));
  }
  std::ranges::sort(rows, [](const Json& a, const Json& b) { return a["seconds"] > b["seconds"]; });
  return rows;
}

Table profile_table(const std::string& work, const Json& operators) {
  Table table{{work, "calls", "each", "microseconds", "GB/s", "GFLOP/s", "of the limit"}};
  for (const Json& row : operators) {
    const auto calls = row["calls"].get<int>();
    std::vector<std::string>& cells = table.emplace_back(rate_cells(row));
    cells.insert(cells.begin(), {row["operator"].get<std::string>(), std::to_string(calls),
                                 fmt::format("{:.1f}", row["seconds"].get<double>() * 1e6 / calls)});
  }
  return table;
}

}  // namespace frit::cli
