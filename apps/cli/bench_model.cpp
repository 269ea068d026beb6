// frit bench model
#include <fmt/core.h>

#include <fstream>
#include <numeric>
#include <random>

#include "commands.hpp"
#include "frit/batch.hpp"
#include "frit/config.h"
#include "frit/ops/reduction.hpp"
#include "profile.hpp"

namespace frit::cli {
namespace {

/// Resident memory on the CPU, and the pool's bytes on a GPU.
size_t peak_memory(Device device) {
  if (!device.is_cpu()) return device.memory().peak;
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

/// Sequences that have read the same `earlier` tokens, and decode together.
struct Sequences {
  Sequences(const Model& model, int64_t count, int64_t context, std::span<const Token> earlier)
      : batch(model, count, {.context = context}), numbers(count), depth(std::ssize(earlier)) {
    std::iota(numbers.begin(), numbers.end(), 0);
    for (const int64_t each : earlier.empty() ? std::span<int64_t>() : numbers) batch.append(each, earlier);
  }

  void decode(std::span<const Token> ids, int64_t steps) {
    std::vector<Token> next(numbers.size());
    for (int64_t step = 0; step < steps; ++step) {
      for (const int64_t each : numbers) next[each] = ids[(step + each) % ids.size()];
      argmax(batch.step(numbers, next), {.axis = 1}).to_vector<int64_t>();
    }
  }
  void rewind() {
    for (const int64_t each : numbers) batch.rewind(each, batch.length(each) - depth);
  }

  Batch batch;
  std::vector<int64_t> numbers;
  int64_t depth;
};

#if FRIT_HAS_ALL_OPERATORS
/// One step of each kind of work. A session calls a decode step's operators only the first time, so these are new.
void add_profiles(const BenchModelArguments& arguments, const Model& model, std::span<const Token> ids, Json& report,
                  bool json) {
  const Limits limits(model.device(), DType::f32, Limits::usual_rows(model.device()), {DType::bf16});
  if (!json) print("\n" + limits.describe() + "\n");
  const auto add = [&](const std::string& work, const std::function<void()>& step) {
    const Json& operators = report[work + "_profile"] = profile(step, limits);
    if (json) return;
    print("\n");
    print_table(profile_table(work, operators));
  };
  Session session(model, {.context = std::ssize(ids)});
  const auto append = [&](int64_t count) {
    session.append(ids.first(count));
    session.sample();
  };
  if (arguments.prompt_tokens > 0) add("prefill", [&] { append(arguments.prompt_tokens); });
  if (arguments.decode_tokens == 0) return;
  session = Session(model, {.context = std::ssize(ids)});
  if (arguments.depth > 1) append(arguments.depth);
  add("decode", [&] { append(1); });
  if (arguments.sequences == 1) return;
  Sequences sequences(model, arguments.sequences, std::ssize(ids), ids.first(arguments.depth));
  add("batch", [&] { sequences.decode(ids, 1); });
}
#endif

}  // namespace

void bench_model(const BenchModelArguments& arguments, bool json) {
  constexpr int64_t kLeastContext = 1024;
  if (arguments.prompt_tokens < 0 || arguments.decode_tokens < 0 || arguments.depth < 0 || arguments.rounds < 1 ||
      arguments.sequences < 1) {
    throw std::invalid_argument("-p, -n and --depth must be 0 or more, and --rounds and --sequences 1 or more");
  }
  if (arguments.profile && arguments.ranks().size() > 1)
    throw std::invalid_argument("--profile needs a single process");
  const int64_t decoded = arguments.depth + std::min(arguments.decode_tokens, INT64_MAX - arguments.depth);
  const Model model = arguments.load(std::max({kLeastContext, arguments.prompt_tokens, decoded}));
  const int64_t context = std::max({std::min(kLeastContext, model.info().context), arguments.prompt_tokens, decoded});
  Session session(model, {.context = context});
  std::mt19937 random(0);
  std::vector<Token> ids(context);
  for (Token& id : ids) id = static_cast<Token>(random() % model.info().vocabulary);

  Json report{{"device", model.device().id()},
              {"device_name", model.device().name()},
              {"threads", thread_count()},
              {"ranks", arguments.ranks().size()}};
  Table rows{{"work", "tokens", "tokens/s", "spread"}};
  const auto time = [&](const std::string& work, int64_t tokens, const auto& body, const auto& rewind) {
    if (tokens == 0) return;
    // Ranks must run equally many rounds, so theirs cannot go by the clock.
    const double warm_up = arguments.ranks().size() == 1 ? warm_up_seconds(model.device()) : 0;
    const Timing timing = measure(arguments.rounds, warm_up, body, rewind);
    const double rate = static_cast<double>(tokens) / timing.median_seconds;
    report[work + "_tokens"] = tokens;
    report[work + "_tokens_per_second"] = rate;
    report[work + "_spread"] = timing.spread;
    rows.push_back(
        {work, std::to_string(tokens), fmt::format("{:.1f}", rate), fmt::format("{:.1f}%", 100 * timing.spread)});
  };
  // Each step ends when its token is known on the host.
  const auto time_session = [&](const std::string& work, int64_t kept, int64_t tokens, int64_t at_once) {
    const auto body = [&] {
      for (int64_t first = kept; first < kept + tokens; first += at_once) {
        session.append(std::span(ids).subspan(first, at_once));
        session.sample();
      }
    };
    time(work, tokens, body, [&] { session.rewind(std::ssize(session.tokens()) - kept); });
  };
  time_session("prefill", 0, arguments.prompt_tokens, arguments.prompt_tokens);
  session.rewind(std::ssize(session.tokens()));
  const std::span<const Token> earlier = std::span(ids).first(arguments.depth);
  session.append(earlier);
  time_session("decode", arguments.depth, arguments.decode_tokens, 1);
  if (arguments.sequences > 1) {
    Sequences sequences(model, arguments.sequences, context, earlier);
    time(
        "batch", arguments.sequences * arguments.decode_tokens, [&] { sequences.decode(ids, arguments.decode_tokens); },
        [&] { sequences.rewind(); });
  }

  const size_t peak = peak_memory(model.device());
  report["weight_bytes"] = model.info().weight_bytes;
  report["placement"] = model.info().placement;
  report["cache_bytes"] = session.cache_bytes();
  report["peak_memory_bytes"] = peak;
  if (!json) {
    print_table(rows);
    print(fmt::format("peak memory {} MB, for {} MB of weights and {} MB of cache\n", peak / 1'000'000,
                      model.info().weight_bytes / 1'000'000, session.cache_bytes() / 1'000'000));
  }
#if FRIT_HAS_ALL_OPERATORS
  if (arguments.profile) add_profiles(arguments, model, ids, report, json);
#endif
  if (json) print_json(report);
}

}  // namespace frit::cli
