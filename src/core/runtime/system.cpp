#include "core/runtime/system.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <fstream>
#include <set>

#include "core/integers.hpp"
#include "core/text.hpp"
#include "frit/device.hpp"

namespace frit {
namespace {

constexpr int kMaxThreads = 1024;

/// The numbers that a control file starts with. A missing file, or "max", gives zeros.
std::pair<int64_t, int64_t> read_numbers(const std::string& path) {
  std::pair<int64_t, int64_t> numbers{};
  std::ifstream(path) >> numbers.first >> numbers.second;
  return numbers;
}

/// One thread for each core in the affinity mask: a core's second thread only competes for its vector units.
int usable_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  std::set<int64_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    int64_t first_sibling = cpu;
    std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> first_sibling;
    cores.insert(first_sibling);
  }
  // On a small machine the second threads still help more than they cost.
  constexpr int kSmallMachine = 4;
  return std::max(static_cast<int>(cores.size()), std::min(CPU_COUNT(&mask), kSmallMachine));
}

int default_thread_count() {
  const std::string asked = environment("FRIT_THREADS");
  if (!asked.empty()) {
    int count = 0;
    const char* end = std::from_chars(asked.data(), asked.data() + asked.size(), count).ptr;
    require(end == asked.data() + asked.size() && count >= 1 && count <= kMaxThreads,
            "FRIT_THREADS is '{}', expected 1 to {}", asked, kMaxThreads);
    return count;
  }
  auto [quota, period] = read_numbers("/sys/fs/cgroup/cpu.max");
  if (period <= 0) {
    quota = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").first;
    period = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us").first;
  }
  const int64_t allowed = quota > 0 && period > 0 ? ceil_div(quota, period) : kMaxThreads;
  return static_cast<int>(std::clamp<int64_t>(usable_cores(), 1, std::min<int64_t>(allowed, kMaxThreads)));
}

std::atomic<int> chosen_threads = 0;

}  // namespace

int thread_count() {
  if (const int chosen = chosen_threads.load(std::memory_order_relaxed); chosen > 0) return chosen;
  static const int usual = default_thread_count();
  return usual;
}

void set_thread_count(int count) {
  require(count >= 1 && count <= kMaxThreads, "the thread count is {}, expected 1 to {}", count, kMaxThreads);
  chosen_threads = count;
}

size_t usable_memory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (const int64_t limit = read_numbers(path).first; limit > 0) bytes = std::min(bytes, limit);
  }
  return bytes;
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name")) return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return "CPU";
}

}  // namespace frit
