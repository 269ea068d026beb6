#include "core/runtime/pool.hpp"

#include <bit>

#include "core/integers.hpp"
#include "core/runtime/backend.hpp"

namespace frit {
namespace {

constexpr size_t kSmallestBlock = 256;
constexpr size_t kCachedShareOfDevice = 16;
constexpr uint64_t kAnyStream = UINT64_MAX;

/// Sizes are rounded to one part in 64, so that near misses share blocks and little is wasted.
size_t block_size(size_t bytes) {
  const size_t step = std::max(kSmallestBlock, std::bit_floor(bytes) / 64);
  return std::max(kSmallestBlock, (bytes + step - 1) / step * step);
}

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Pool::Pool(DeviceRuntime& device, size_t total_memory)
    : device_(device), cache_limit_(total_memory / kCachedShareOfDevice), use_{.limit = total_memory} {}

Pool::Block Pool::take(size_t bytes, uint64_t stream_order) {
  const size_t size = block_size(bytes);
  const std::lock_guard lock(mutex_);
  Block block{nullptr, size};
  const auto cached_for = [&](uint64_t order) {
    const auto next = cached_.lower_bound({order, size});
    return next != cached_.end() && next->first <= std::pair(order, size + size / 4) ? next : cached_.end();
  };
  auto fit = cached_for(stream_order);
  if (fit == cached_.end() && cached_for(kAnyStream) == fit && cached_for(kSeveralStreams) != fit) {
    device_.wait_until_idle();
    open_to_all(kSeveralStreams);
  }
  if (fit == cached_.end()) fit = cached_for(kAnyStream);
  if (fit != cached_.end()) {
    block = {fit->second, fit->first.second};
    spare_ = cached_.extract(fit);
  } else {
    if (use_.reserved - use_.in_use > cache_limit_) release_cached();
    block.data = reserve(size);
    if (block.data == nullptr) {
      release_cached();
      block.data = reserve(size);
    }
  }
  if (block.data == nullptr) {
    fail(ErrorKind::memory, "{} is out of memory: {:.1f} MiB wanted, {:.1f} MiB in use, {:.1f} MiB allowed",
         device_.info().id, mebibytes(bytes), mebibytes(use_.in_use), mebibytes(use_.limit));
  }
  use_.in_use += block.bytes;
  return block;
}

std::byte* Pool::reserve(size_t bytes) {
  if (use_.reserved + bytes > use_.limit) return nullptr;
  std::byte* data = device_.allocate(bytes);
  if (data == nullptr) return nullptr;
  use_.reserved += bytes;
  use_.peak = std::max(use_.peak, use_.reserved);
  return data;
}

void Pool::remember(Block block, uint64_t stream_order) {
  if (!spare_) return void(cached_.emplace(std::pair(stream_order, block.bytes), block.data));
  spare_.key() = {stream_order, block.bytes};
  spare_.mapped() = block.data;
  cached_.insert(std::move(spare_));
}

void Pool::give_back(Block block, uint64_t stream_order) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (block.bytes <= cache_limit_ && use_.reserved - use_.in_use <= cache_limit_ && use_.reserved <= use_.limit) {
      remember(block, stream_order);
      use_.in_use -= block.bytes;
      return;
    }
  } catch (const std::bad_alloc&) {
    // With no room even to remember the block, the system can have it.
  }
  discard(block);
}

void Pool::discard(Block block) noexcept {
  device_.release(block.data, block.bytes);
  const std::lock_guard lock(mutex_);
  use_.in_use -= block.bytes;
  use_.reserved -= block.bytes;
}

void Pool::release_cached() noexcept {
  for (const auto& [key, data] : cached_) {
    device_.release(data, key.second);
    use_.reserved -= key.second;
  }
  cached_.clear();
}

void Pool::trim() noexcept {
  const std::lock_guard lock(mutex_);
  release_cached();
}

void Pool::share(uint64_t stream_order) noexcept {
  const std::lock_guard lock(mutex_);
  open_to_all(stream_order);
}

void Pool::open_to_all(uint64_t stream_order) noexcept {
  auto entry = cached_.lower_bound({stream_order, 0});
  while (entry != cached_.end() && entry->first.first == stream_order) {
    auto node = cached_.extract(entry++);
    node.key().first = kAnyStream;
    cached_.insert(std::move(node));
  }
}

MemoryUse Pool::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

void Pool::set_limit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  use_.limit = bytes;
  if (use_.reserved > bytes) release_cached();
}

}  // namespace frit
