// The process's generator is SplitMix64 (Steele, Lea and Flood, 2014): a counter, scrambled.
#include "frit/random.hpp"

#include <pthread.h>

#include <atomic>
#include <random>

namespace frit {
namespace {

constexpr uint64_t kGoldenStep = 0x9E3779B97F4A7C15;

uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// Numbers the children since the last `seed`, so that each leaves its parent's sequence in another direction.
std::atomic<uint64_t> children_forked = 0;
thread_local uint64_t child_number = 0;

std::atomic<uint64_t>& generator() {
  static std::atomic<uint64_t> counter = [] {
    std::random_device entropy;
    const uint64_t start = std::uniform_int_distribution<uint64_t>()(entropy);
    pthread_atfork([] { child_number = ++children_forked; }, nullptr,
                   [] { generator() = scrambled(generator() ^ scrambled(child_number)); });
    return start;
  }();
  return counter;
}

/// It starts as the library is loaded, so that no `fork` can catch it half made.
[[maybe_unused]] const std::atomic<uint64_t>& started_generator = generator();

}  // namespace

void seed(int64_t value) {
  generator() = scrambled(static_cast<uint64_t>(value));
  children_forked = 0;
}

int64_t draw_seed() { return static_cast<int64_t>(scrambled(generator() += kGoldenStep) >> 1); }

}  // namespace frit
