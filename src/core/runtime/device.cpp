// Finding backends and their devices.
#include "frit/device.hpp"

#include <pthread.h>

#include <charconv>
#include <map>

#include "core/fail.hpp"
#include "core/runtime/backend.hpp"
#include "core/runtime/modules.hpp"
#include "core/text.hpp"
#include "frit/config.h"

namespace frit {
namespace {

struct Backend {
  DeviceFinder find_devices = nullptr;
  const KernelTable* kernels = nullptr;
  bool opened = false;
  std::vector<std::unique_ptr<DeviceRuntime>> devices;
  std::string why_absent;
};

struct Backends {
  /// Recursive, because a module registers itself while it is being loaded.
  std::recursive_mutex mutex;
  std::map<std::string, Backend, std::less<>> by_name;
};

/// Never destroyed: tensors in other static objects may outlive this file's.
Backends& backends() {
  static Backends* const all = [] {
    auto* made = new Backends;
    for (const char* name : {FRIT_BACKEND_NAMES}) made->by_name[name];
    // A forked child must not inherit the lock from a thread that it lacks.
    pthread_atfork([] { backends().mutex.lock(); }, [] { backends().mutex.unlock(); },
                   [] { new (&backends().mutex) std::recursive_mutex; });
    return made;
  }();
  return *all;
}

const Backend& open_backend(const std::string& name, Backend& backend) {
  if (backend.opened) return backend;
  try {
    if (backend.find_devices == nullptr) load_module(name);
    if (backend.find_devices == nullptr) fail(ErrorKind::runtime, "its module does not register it");
    backend.devices = backend.find_devices();
  } catch (const Error& error) {
    backend.why_absent = error.what();
  }
  backend.opened = true;
  return backend;
}

DeviceRuntime& fastest_device(const DeviceNeeds& needs) {
  std::vector<Device> all = devices();
  std::erase_if(all, [&](Device each) {
    return (needs.subnormals && !each.keeps_subnormals()) || (needs.f64 && !each.runtime().info().has_f64);
  });
  const auto slower = [](Device a, Device b) { return a.runtime().info().speed < b.runtime().info().speed; };
  return std::max_element(all.begin(), all.end(), slower)->runtime();
}

DeviceRuntime& aliased_device(const std::string& alias) {
  for (const Device device : devices()) {
    if (device.runtime().info().alias == alias) return device.runtime();
  }
  fail(ErrorKind::runtime, "device '{}' does not exist: Vulkan has no such {} GPU here (see `frit devices`)", alias,
       alias[0] == 'd' ? "discrete" : "integrated");
}

DeviceRuntime& find_device(std::string_view written, const DeviceNeeds& needs = {}) {
  const std::string id = lower_case(trimmed(written));
  if (id == "auto") return fastest_device(needs);
  if (id.size() > 1 && (id[0] == 'd' || id[0] == 'i') && id.find_first_not_of("0123456789", 1) == std::string::npos)
    return aliased_device(id);
  const size_t colon = id.find(':');
  size_t index = 0;
  bool well_formed = true;
  if (colon != std::string::npos) {
    const auto [end, error] = std::from_chars(id.data() + colon + 1, id.data() + id.size(), index);
    well_formed = error == std::errc() && end == id.data() + id.size();
  }
  Backends& all = backends();
  const std::lock_guard lock(all.mutex);
  const auto entry = all.by_name.find(id.substr(0, colon));
  if (!well_formed || entry == all.by_name.end()) {
    std::string known;
    for (const auto& [name, backend] : all.by_name) known += name + (name == "cpu" ? ", " : ":N, ");
    fail(ErrorKind::value, "unknown device '{}', expected {}dN, iN or auto", written, known);
  }
  const Backend& backend = open_backend(entry->first, entry->second);
  if (backend.devices.empty()) fail(ErrorKind::runtime, "device '{}' is not available: {}", id, backend.why_absent);
  if (index >= backend.devices.size()) {
    fail(ErrorKind::runtime, "device '{}' does not exist: the last one is {}", id, backend.devices.back()->info().id);
  }
  return *backend.devices[index];
}

DeviceRuntime& default_device() {
  static DeviceRuntime& chosen = *with_subject("FRIT_DEVICE", [] {
    const std::string id = environment("FRIT_DEVICE");
    return &find_device(id.empty() ? "cpu" : id);
  });
  return chosen;
}

}  // namespace

BackendRegistration::BackendRegistration(const char* name, const KernelTable& kernels, DeviceFinder find_devices) {
  if (!FRIT_IS_STATIC) library_folder();
  const std::lock_guard lock(backends().mutex);
  backends().by_name[name].find_devices = find_devices;
  backends().by_name[name].kernels = &kernels;
}

std::map<std::string, const KernelTable*> backend_kernels() {
  const std::lock_guard lock(backends().mutex);
  std::map<std::string, const KernelTable*> tables;
  for (auto& [name, backend] : backends().by_name) {
    try {
      if (backend.kernels == nullptr) load_module(name);
    } catch (const Error&) {
      continue;
    }
    if (backend.kernels != nullptr) tables[name] = backend.kernels;
  }
  return tables;
}

Device::Device() : runtime_(&default_device()) {}
Device::Device(std::string_view id, const DeviceNeeds& needs) : runtime_(&find_device(id, needs)) {
  if (needs.f64) require_dtype(*this, DType::f64);
  if (needs.subnormals && !keeps_subnormals())
    fail(ErrorKind::runtime, "{} ({}) may flush subnormals to zero, and keeping them was asked for", this->id(),
         name());
}

Device Device::cpu() {
  static const Device host("cpu");
  return host;
}

const std::string& Device::id() const { return runtime_->info().id; }
const std::string& Device::name() const { return runtime_->info().name; }
const std::string& Device::features() const { return runtime_->info().features; }
bool Device::is_cpu() const { return runtime_->info().is_cpu; }
bool Device::keeps_subnormals() const { return runtime_->info().keeps_subnormals; }
size_t Device::total_memory() const { return runtime_->info().total_memory; }
MemoryUse Device::memory() const { return runtime_->pool().use(); }
FileTraffic Device::file_traffic() const { return {runtime_->direct_file_bytes, runtime_->staged_file_bytes}; }
void Device::set_memory_limit(size_t bytes) const { runtime_->pool().set_limit(bytes); }
void Device::trim() const { runtime_->pool().trim(); }

std::vector<Device> devices() {
  const std::lock_guard lock(backends().mutex);
  std::vector<Device> found;
  for (auto& [name, backend] : backends().by_name) {
    for (const auto& runtime : open_backend(name, backend).devices) found.emplace_back(*runtime);
  }
  return found;
}

std::vector<AbsentBackend> absent_backends() {
  const std::lock_guard lock(backends().mutex);
  std::vector<AbsentBackend> absent;
  for (auto& [name, backend] : backends().by_name) {
    if (open_backend(name, backend).devices.empty()) absent.push_back({name, backend.why_absent});
  }
  return absent;
}

std::string_view version() { return FRIT_VERSION; }

}  // namespace frit
