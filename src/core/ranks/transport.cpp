#include "core/ranks/transport.hpp"

#include <chrono>
#include <thread>

#include "core/fail.hpp"
#include "core/runtime/modules.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

struct Connectors {
  /// Recursive, because a module registers itself while it is being loaded.
  std::recursive_mutex mutex;
  std::map<std::string, std::optional<Connector>> by_name{{"mpi", {}}, {"nccl", {}}};
};

Connectors& connectors() {
  static auto* const all = new Connectors;
  return *all;
}

}  // namespace

TransportRegistration::TransportRegistration(const char* name, const Connector& connector) {
  const std::lock_guard lock(connectors().mutex);
  connectors().by_name[name] = connector;
}

Connector find_connector(std::string_view name) {
  const std::lock_guard lock(connectors().mutex);
  const auto entry = connectors().by_name.find(lower_case(trimmed(name)));
  require(entry != connectors().by_name.end(), "unknown transport '{}', expected mpi or nccl", name);
  return with_subject(fmt::format("{} is not available", entry->first), [&] {
    const std::optional<Connector>& connector = entry->second;
    if (!connector) load_module(entry->first);
    if (!connector) fail(ErrorKind::runtime, "its module does not register it");
    if (connector->require_library != nullptr) connector->require_library();
    return *connector;
  });
}

std::optional<Connector> find_launcher() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_SIZE"}) {
    if (!environment(variable).empty()) return find_connector("mpi");
  }
  return std::nullopt;
}

bool wait_until(double seconds, const std::function<bool()>& condition) {
  constexpr double kSpinSeconds = 20e-6;
  constexpr double kYieldSeconds = 0.2;
  // A nap is this share of the wait so far, up to a limit.
  constexpr double kNapShare = 1e-4;
  constexpr double kLongestNap = 2e-3;
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const double waited = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (waited > seconds) return false;
    if (waited > kYieldSeconds) {
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(kLongestNap, kNapShare * waited)));
    } else if (waited > kSpinSeconds) {
      std::this_thread::yield();
    }
  }
  return true;
}

}  // namespace frit
