#include "ranks.hpp"

#include <algorithm>
#include <limits>
#include <thread>

#include "frit/ops/collectives.hpp"

namespace frit::cli {

void await_first_rank(const Group& group) {
  const double patience = group.rank() == 0 ? group.timeout() : std::numeric_limits<double>::infinity();
  barrier(patience, {.device = Device::cpu(), .group = group});
}

std::optional<std::string> from_first_rank(const Group& group, const std::optional<std::string>& text) {
  if (group.size() == 1) return text;
  // One byte more than the text tells it from none.
  const std::string marked = group.rank() == 0 && text ? *text + '\0' : "";
  const Tensor own = Tensor::from_host(marked.data(), {std::ssize(marked)}, DType::u8, Device::cpu());
  const std::vector<uint8_t> bytes = all_gather(own, {.group = group}).to_vector<uint8_t>();
  return bytes.empty() ? std::nullopt : std::optional(std::string(bytes.begin(), bytes.end() - 1));
}

Device device_of_rank(const Group& group, Device first) {
  const auto backend = [](Device device) { return device.id().substr(0, device.id().find(':')); };
  std::vector<Device> alike;
  for (const Device device : devices()) {
    if (backend(device) == backend(first) && device.name() == first.name()) alike.push_back(device);
  }
  return alike[group.local_rank() % alike.size()];
}

int threads_of_rank(const Group& group) {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / group.local_size(), 1, thread_count());
}

}  // namespace frit::cli
