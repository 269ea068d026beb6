// frit bench model
#include <fmt/core.h>

#include <fstream>
#include <random>

#include "commands.hpp"
#include "json_output.hpp"
#include "timing.hpp"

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

}  // namespace

void bench_model(const BenchModelArguments& arguments, bool json) {
  constexpr int64_t kLeastContext = 1024;
  if (arguments.prompt_tokens < 0 || arguments.decode_tokens < 0 || arguments.rounds < 1) {
    throw std::invalid_argument("-p and -n must be 0 or more, and --rounds 1 or more");
  }
  const Model model = arguments.load();
  const int64_t context =
      std::max({std::min(kLeastContext, model.info().context), arguments.prompt_tokens, arguments.decode_tokens});
  Session session(model, {.context = context});
  std::mt19937 random(0);
  std::vector<Token> ids(context);
  for (Token& id : ids) id = static_cast<Token>(random() % model.info().vocabulary);

  Json report{{"device", model.device().id()}, {"device_name", model.device().name()}, {"threads", thread_count()}};
  Table rows{{"work", "tokens", "tokens/s", "spread"}};
  // Each step ends when its token is known on the host.
  const auto time = [&](const std::string& work, int64_t tokens, int64_t at_once) {
    if (tokens == 0) return;
    const auto body = [&] {
      for (int64_t first = 0; first < tokens; first += at_once) {
        session.append(std::span(ids).subspan(first, at_once));
        session.sample();
      }
    };
    const Timing timing = measure(arguments.rounds, warm_up_seconds(model.device()), body,
                                  [&] { session.rewind(std::ssize(session.tokens())); });
    const double rate = static_cast<double>(tokens) / timing.median_seconds;
    report[work + "_tokens"] = tokens;
    report[work + "_tokens_per_second"] = rate;
    report[work + "_spread"] = timing.spread;
    rows.push_back(
        {work, std::to_string(tokens), fmt::format("{:.1f}", rate), fmt::format("{:.1f}%", 100 * timing.spread)});
  };
  time("prefill", arguments.prompt_tokens, arguments.prompt_tokens);
  time("decode", arguments.decode_tokens, 1);

  const size_t peak = peak_memory(model.device());
  report["weight_bytes"] = model.info().weight_bytes;
  report["cache_bytes"] = session.cache_bytes();
  report["peak_memory_bytes"] = peak;
  if (json) return print_json(report);
  print_table(rows);
  print(fmt::format("peak memory {} MB, for {} MB of weights and {} MB of cache\n", peak / 1'000'000,
                    model.info().weight_bytes / 1'000'000, session.cache_bytes() / 1'000'000));
}

}  // namespace frit::cli
