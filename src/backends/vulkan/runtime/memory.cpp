#include "vulkan/runtime/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "core/integers.hpp"

namespace frit::vulkan {
namespace {

constexpr size_t kSlabBytes = 64 << 20;
constexpr size_t kAlignment = 256;

/// The memory types that suit a use, the best first.
std::vector<uint32_t> memory_types(const Adapter& adapter, uint32_t allowed, Use use) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kMapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags needed = use == Use::device ? kLocal : kMapped;
  const VkMemoryPropertyFlags liked =
      use == Use::host ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_HOST_CACHED_BIT} : kLocal;
  std::vector<uint32_t> types;
  for (const bool is_liked : {true, false}) {
    for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
      const VkMemoryPropertyFlags flags = adapter.memory.memoryTypes[i].propertyFlags;
      const bool is_plain = (flags & ~(kLocal | kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)) == 0;
      if ((allowed >> i & 1) != 0 && is_plain && (flags & needed) == needed && ((flags & liked) != 0) == is_liked)
        types.push_back(i);
    }
  }
  return types;
}

constexpr auto kHostPages = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
constexpr VkExternalMemoryBufferCreateInfo kImported{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr,
                                                     kHostPages};

Owned<VkBuffer> create_buffer(VkDevice device, size_t bytes, Use use, const void* more = nullptr) {
  const VkBufferUsageFlags read_as =
      use == Use::arguments ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .pNext = more,
                                .size = bytes,
                                .usage = read_as | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  return {device, FRIT_VK(CreateBuffer), info, FRIT_VK(DestroyBuffer), "create a buffer"};
}

}  // namespace

Buffer::Buffer(const Adapter& adapter, VkDevice device, size_t bytes, Use use)
    : bytes_(bytes), buffer_(create_buffer(device, bytes, use)) {
  bind(adapter, device, use, ~0U, nullptr);
  if (use != Use::device) check(FRIT_VK(MapMemory)(device, *memory_, 0, VK_WHOLE_SIZE, 0, &mapped_), "map memory");
}

Buffer::Buffer(const Adapter& adapter, VkDevice device, std::span<std::byte> host)
    : bytes_(host.size()), buffer_(create_buffer(device, bytes_, Use::host, &kImported)), mapped_(host.data()) {
  VkMemoryHostPointerPropertiesEXT pages{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  check(FRIT_VK(GetMemoryHostPointerPropertiesEXT)(device, kHostPages, mapped_, &pages), "import memory");
  const VkImportMemoryHostPointerInfoEXT import{VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, nullptr,
                                                kHostPages, mapped_};
  bind(adapter, device, Use::host, pages.memoryTypeBits, &import);
}

void Buffer::bind(const Adapter& adapter, VkDevice device, Use use, uint32_t allowed_types, const void* import) {
  VkMemoryRequirements needs{};
  FRIT_VK(GetBufferMemoryRequirements)(device, buffer_, &needs);
  if (import != nullptr && needs.size != bytes_) allowed_types = 0;
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, import,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  for (const uint32_t type : memory_types(adapter, needs.memoryTypeBits & allowed_types, use)) {
    if (memory_ || needs.size > adapter.memory.memoryHeaps[adapter.memory.memoryTypes[type].heapIndex].size) continue;
    try {
      memory_.emplace(device, FRIT_VK(AllocateMemory),
                      VkMemoryAllocateInfo{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type},
                      FRIT_VK(FreeMemory), "allocate memory");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::memory) throw;
    }
  }
  check(memory_ ? FRIT_VK(BindBufferMemory)(device, buffer_, *memory_, 0) : VK_ERROR_OUT_OF_DEVICE_MEMORY,
        "allocate memory");
  const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer_};
  address_ = FRIT_VK(GetBufferDeviceAddress)(device, &info);
}

uint64_t Heap::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto take = [bytes](Slab& slab) -> uint64_t {
    const auto gap =
        std::find_if(slab.gaps.begin(), slab.gaps.end(), [&](const auto& each) { return each.second >= bytes; });
    if (gap == slab.gaps.end()) return 0;
    const auto [address, size] = *gap;
    if (size > bytes) slab.gaps.emplace(address + bytes, size - bytes);
    slab.gaps.erase(gap);
    slab.used += bytes;
    return address;
  };
  for (auto& [start, slab] : slabs_) {
    if (const uint64_t address = take(slab)) return address;
  }
  const size_t size = bytes <= kSlabBytes / 4 ? kSlabBytes : bytes;
  if (size + kAlignment > adapter_.properties11.maxMemoryAllocationSize) {
    fail(ErrorKind::memory, "{} bytes are more than this device can allocate at once, which is {}", bytes,
         adapter_.properties11.maxMemoryAllocationSize - kAlignment);
  }
  auto buffer = std::make_unique<Buffer>(adapter_, device_, size + kAlignment, Use::device);
  const uint64_t start = (buffer->address() + kAlignment - 1) / kAlignment * kAlignment;
  return take(slabs_[start] = {std::move(buffer), {{start, size}}});
}

void Heap::release(uint64_t address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::prev(slabs_.upper_bound(address));
  Slab& slab = entry->second;
  if ((slab.used -= bytes) == 0) return void(slabs_.erase(entry));
  if (auto after = slab.gaps.extract(address + bytes)) bytes += after.mapped();
  const auto next = slab.gaps.lower_bound(address);
  const bool joins = next != slab.gaps.begin() && std::prev(next)->first + std::prev(next)->second == address;
  (joins ? std::prev(next)->second : slab.gaps[address]) += bytes;
}

std::shared_ptr<const Buffer> Heap::import(std::byte* host, size_t bytes, std::shared_ptr<const void> owner) {
  // A coarser alignment could reach past the mapping.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(host) % page;
  const size_t size = (lead + bytes + page - 1) / page * page;
  if (adapter_.import_alignment == 0 || page % adapter_.import_alignment != 0 ||
      size > adapter_.properties11.maxMemoryAllocationSize)
    return nullptr;
  // After NVIDIA's driver has failed to pin pages it fails to allocate too, so it is only offered those that are ready.
  if (!adapter_.is_software() && madvise(host - lead, size, MADV_POPULATE_WRITE) != 0) return nullptr;
  std::unique_ptr<const Buffer> made;
  try {
    made = std::make_unique<Buffer>(adapter_, device_, std::span(host - lead, size));
  } catch (const Error&) {
    return nullptr;
  }
  std::shared_ptr<const Buffer> buffer(made.release(), [this, pages = std::move(owner)](const Buffer* done) mutable {
    const std::unique_ptr<const Buffer> owned(done);
    // A driver may keep pinned pages from a forked child, which may have put something else there. So they stay mapped.
    if (is_forked()) return void(new std::shared_ptr(std::move(pages)));
    const std::lock_guard lock(mutex_);
    std::erase(imports_, done);
  });
  const std::lock_guard lock(mutex_);
  imports_.push_back(buffer.get());
  return buffer;
}

bool Heap::holds(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto after = slabs_.upper_bound(address);
  return after != slabs_.begin() && address - std::prev(after)->first < std::prev(after)->second.buffer->bytes();
}

Place Heap::place_of(uint64_t address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  for (const Buffer* each : imports_) {
    if (address >= each->address() && address + bytes <= each->address() + each->bytes())
      return {each->handle(), address - each->address()};
  }
  const Buffer& buffer = *std::prev(slabs_.upper_bound(address))->second.buffer;
  return {buffer.handle(), address - buffer.address()};
}

}  // namespace frit::vulkan
