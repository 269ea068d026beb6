#include "vulkan/runtime/recorder.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/integers.hpp"

namespace frit::vulkan {
namespace {

constexpr size_t kPageBytes = 256 << 10;
/// No device asks more of a uniform buffer's offset.
constexpr size_t kOffsetAlignment = 256;
/// Every device allows this many workgroups along each axis.
constexpr int64_t kMaxGroupsInRow = 65535;
/// A shader sees this much, from its own arguments on. matvec.comp reads ahead in it.
constexpr size_t kWindowBytes = 2 * kMaxArgumentBytes;
constexpr size_t kMaxUnordered = 256;
constexpr VkDescriptorPoolSize kOneDescriptor{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};

}  // namespace

bool Access::conflicts_with(const Access& other) const {
  if (!(writes || other.writes) || !extent.meets(other.extent)) return false;
  if (period == 0 || period != other.period) return true;
  const int64_t apart = ((other.extent.first - extent.first) % period + period) % period;
  return apart < row_bytes || apart + other.row_bytes > period;
}

Recorder::Page::Page(const Recorder& recorder)
    : buffer(recorder.adapter_, recorder.device_, kPageBytes + kWindowBytes, Use::arguments),
      pool(recorder.device_, FRIT_VK(CreateDescriptorPool),
           VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                      .maxSets = 1,
                                      .poolSizeCount = 1,
                                      .pPoolSizes = &kOneDescriptor},
           FRIT_VK(DestroyDescriptorPool), "create a descriptor pool") {
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, pool, 1,
                                         recorder.pipelines_.set_layout().address()};
  check(FRIT_VK(AllocateDescriptorSets)(recorder.device_, &info, &set), "create a descriptor set");
  const VkDescriptorBufferInfo window{buffer.handle(), 0, kWindowBytes};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .descriptorCount = 1,
                                   .descriptorType = kOneDescriptor.type,
                                   .pBufferInfo = &window};
  FRIT_VK(UpdateDescriptorSets)(recorder.device_, 1, &write, 0, nullptr);
}

Recorder::Recorder(const Adapter& adapter, VkDevice device, Pipelines& pipelines)
    : adapter_(adapter),
      device_(device),
      pipelines_(pipelines),
      pool_(device, FRIT_VK(CreateCommandPool),
            VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = *adapter.compute_family},
            FRIT_VK(DestroyCommandPool), "create a command pool") {
  const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_,
                                         VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
  check(FRIT_VK(AllocateCommandBuffers)(device, &info, &buffer_), "create a command buffer");
}

void Recorder::begin(bool reusable) {
  check(FRIT_VK(ResetCommandPool)(device_, pool_, 0), "reset a command buffer");
  const VkCommandBufferUsageFlags usage =
      reusable ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
  check(FRIT_VK(BeginCommandBuffer)(buffer_, &info), "begin a command buffer");
  page_ = page_used_ = commands_ = 0;
  unordered_.clear();
}

Place Recorder::hold(std::span<const std::byte> bytes) {
  const bool is_full = page_used_ + bytes.size() > kPageBytes;
  if (pages_.size() <= page_ + (is_full ? 1 : 0)) pages_.emplace_back(*this);
  if (is_full) ++page_, page_used_ = 0;
  const Buffer& page = pages_[page_].buffer;
  std::memcpy(page.mapped() + page_used_, bytes.data(), bytes.size());
  return {page.handle(), std::exchange(page_used_, page_used_ + round_up(std::ssize(bytes), kOffsetAlignment))};
}

void Recorder::barrier(VkPipelineStageFlags more_stages, VkAccessFlags more_accesses) {
  constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites,
                               kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | more_accesses};
  FRIT_VK(CmdPipelineBarrier)(buffer_, kStages, kStages | more_stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
  unordered_.clear();
}

void Recorder::order(std::span<const Access> accesses) {
  const bool depends = std::ranges::find_first_of(accesses, unordered_, &Access::conflicts_with) != accesses.end();
  if (depends || unordered_.size() > kMaxUnordered) barrier(0, 0);
  unordered_.insert(unordered_.end(), accesses.begin(), accesses.end());
  ++commands_;
}

void Recorder::dispatch(const Variant& variant, std::span<const std::byte> arguments, int64_t groups,
                        std::span<const Access> accesses) {
  const int64_t rows = ceil_div(groups, kMaxGroupsInRow);
  require(rows <= kMaxGroupsInRow, "the work takes {} workgroups, more than Vulkan allows", groups);
  VkPipeline pipeline = pipelines_.find(variant);
  const auto offset = static_cast<uint32_t>(hold(arguments).offset);
  order(accesses);
  FRIT_VK(CmdBindPipeline)(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  FRIT_VK(CmdBindDescriptorSets)
  (buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(), 0, 1, &pages_[page_].set, 1, &offset);
  FRIT_VK(CmdDispatch)(buffer_, ceil_div(groups, rows), rows, 1);
}

void Recorder::copy(Place from, Place to, size_t bytes, Access access) {
  order({&access, 1});
  const VkBufferCopy region{from.offset, to.offset, bytes};
  FRIT_VK(CmdCopyBuffer)(buffer_, from.buffer, to.buffer, 1, &region);
}

VkCommandBuffer Recorder::end() {
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  check(FRIT_VK(EndCommandBuffer)(buffer_), "end a command buffer");
  return buffer_;
}

}  // namespace frit::vulkan
