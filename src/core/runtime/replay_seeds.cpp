#include "core/runtime/replay_seeds.hpp"

#include <algorithm>

#include "frit/random.hpp"

namespace frit {
namespace {

thread_local ReplaySeeds* seeds_being_served = nullptr;

}  // namespace

ReplaySeeds::ReplaySeeds(Device device, size_t steps)
    : on_device_(device.is_cpu() ? nullptr : Storage::allocate(device, steps * sizeof(int64_t))) {}

void ReplaySeeds::serve(const std::function<void()>& record) {
  seeds_being_served = this;
  try {
    record();
  } catch (...) {
    seeds_being_served = nullptr;
    throw;
  }
  seeds_being_served = nullptr;
}

Seed ReplaySeeds::add() {
  drawn_.push_back(0);
  return {.offset = reinterpret_cast<const uint64_t*>(on_device_->data) + drawn_.size() - 1};
}

void ReplaySeeds::redraw(Queue& queue) {
  if (drawn_.empty()) return;
  std::ranges::generate(drawn_, draw_seed);
  queue.upload(on_device_->data, drawn_.data(), drawn_.size() * sizeof(int64_t));
}

Seed Queue::fresh_seed() {
  return seeds_being_served != nullptr ? seeds_being_served->add() : Seed{static_cast<uint64_t>(draw_seed())};
}

}  // namespace frit
