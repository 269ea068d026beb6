#include "vulkan/runtime/pipelines.hpp"

#include <unistd.h>

#include <fstream>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "vulkan/runtime/spirv.hpp"

namespace frit::vulkan {
namespace {

namespace fs = std::filesystem;

struct Shader {
  std::string_view name;
  DType lane;
  std::span<const uint32_t> code;
};

#include "shaders.inc"

constexpr VkDescriptorSetLayoutBinding kBinding{0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                                VK_SHADER_STAGE_COMPUTE_BIT};
constexpr size_t kMaxCacheBytes = 256 << 20;

/// Empty if there is no folder for caches.
fs::path cache_path(const Adapter& adapter) {
  const std::string home = environment("HOME");
  const std::string caches = environment("XDG_CACHE_HOME");
  if (home.empty() && caches.empty()) return {};
  std::string name = fmt::format("vulkan-{:x}-{:x}-", adapter.properties.vendorID, adapter.properties.deviceID);
  for (const uint8_t byte : adapter.properties.pipelineCacheUUID) name += fmt::format("{:02x}", byte);
  return (caches.empty() ? fs::path(home) / ".cache" : fs::path(caches)) / "frit" / name;
}

/// A cache file starts with this. Drivers trust what they are given, so a damaged one must not reach them.
std::string checksum(std::string_view data) { return fmt::format("{:016x}", std::hash<std::string_view>()(data)); }

std::string read_cache(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  const size_t lead = checksum({}).size();
  if (error || size < lead || size > kMaxCacheBytes) return {};
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes.starts_with(checksum(std::string_view(bytes).substr(lead))) ? bytes.substr(lead) : "";
}

std::span<const uint32_t> code_of(const Adapter& adapter, const Variant& variant) {
  if (variant.code != nullptr) return {variant.code, variant.words};
  const Shader* shader = std::find_if(std::begin(kShaders), std::end(kShaders), [&](const Shader& each) {
    return each.name == variant.shader && each.lane == variant.lane;
  });
  if (shader == std::end(kShaders) || (variant.lane == DType::f64 && !adapter.features.shaderFloat64)) {
    fail(ErrorKind::type, "{} cannot compute this in {}", adapter.properties.deviceName, variant.lane);
  }
  return shader->code;
}

FloatRules rules_for(const Adapter& adapter, const Variant& variant) {
  // These shaders recover rounding errors, which a compiler's algebra would prove to be zero.
  constexpr std::array kPrecise{"map", "fold", "source", "norm", "rope", "quantize", "matvec", "matvec_integer_dot"};
  FloatRules rules{.is_precise = std::find(kPrecise.begin(), kPrecise.end(), variant.shader) != kPrecise.end() ||
                                 variant.shader.starts_with("chain")};
  const bool wide = variant.lane == DType::f64;
  if (adapter.properties12.shaderSignedZeroInfNanPreserveFloat32) rules.keeps_specials.push_back(32);
  if (adapter.properties12.shaderSignedZeroInfNanPreserveFloat64 && wide) rules.keeps_specials.push_back(64);
  if (adapter.keeps_subnormals()) rules.keeps_subnormals = wide ? std::vector{32U, 64U} : std::vector{32U};
  return rules;
}

}  // namespace

Pipelines::Pipelines(const Adapter& adapter, VkDevice device)
    : adapter_(adapter),
      device_(device),
      set_layout_(
          device, FRIT_VK(CreateDescriptorSetLayout),
          VkDescriptorSetLayoutCreateInfo{
              .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &kBinding},
          FRIT_VK(DestroyDescriptorSetLayout), "create a layout"),
      layout_(device, FRIT_VK(CreatePipelineLayout),
              VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = set_layout_.address()},
              FRIT_VK(DestroyPipelineLayout), "create a layout"),
      cache_path_(cache_path(adapter)) {
  const std::string data = read_cache(cache_path_);
  saved_bytes_ = data.size();
  cache_.emplace(device, FRIT_VK(CreatePipelineCache),
                 VkPipelineCacheCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                           .initialDataSize = data.size(),
                                           .pInitialData = data.data()},
                 FRIT_VK(DestroyPipelineCache), "create a pipeline cache");
}

VkPipeline Pipelines::find(const Variant& variant) {
  const std::lock_guard lock(mutex_);
  const auto known = compiled_.find(variant);
  return known != compiled_.end() ? known->second : compiled_.emplace(variant, compile(variant)).first->second;
}

VkPipeline Pipelines::compile(Variant variant) const {
  const std::vector<uint32_t> code = with_rules(code_of(adapter_, variant), rules_for(adapter_, variant));
  const Owned<VkShaderModule> module(device_, FRIT_VK(CreateShaderModule),
                                     VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                                              .codeSize = code.size() * sizeof(uint32_t),
                                                              .pCode = code.data()},
                                     FRIT_VK(DestroyShaderModule), "load a shader");
  variant.constants[kSoftwareConstant] = adapter_.is_software() ? 1 : 0;
  // A package's shader may have any workgroup size, and so cannot be promised full subgroups.
  const bool has_warps = variant.code == nullptr && uses_subgroups(code);
  if (has_warps) {
    variant.constants[kFullSubgroupsConstant] = adapter_.has_full_subgroups ? 1 : 0;
    variant.constants[kWarpSizeConstant] = adapter_.warp_size();
  }
  std::vector<VkSpecializationMapEntry> entries;
  std::vector<uint32_t> values(variant.constants.begin(), variant.constants.end());
  values.insert(values.end(), variant.program.begin(), variant.program.end());
  for (uint32_t i = 0; i < values.size(); ++i) entries.push_back({i, 4 * i, sizeof(uint32_t)});
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(),
                                       values.size() * sizeof(uint32_t), values.data()};
  const bool cooperates = variant.shader == "cooperative" || variant.shader.ends_with("matrix_units");
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroups{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, nullptr, kMatrixSubgroup};
  // Before SPIR-V 1.6, a pipeline that asks for no other size has subgroups of the device's `subgroupSize`.
  VkPipelineShaderStageCreateFlags flags = 0;
  if (has_warps && adapter_.has_full_subgroups) flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .pNext = cooperates ? &subgroups : nullptr,
                                                   .flags = flags,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = module,
                                                   .pName = "main",
                                                   .pSpecializationInfo = &constants},
                                         .layout = layout_};
  VkPipeline pipeline = nullptr;
  check(FRIT_VK(CreateComputePipelines)(device_, *cache_, 1, &info, nullptr, &pipeline), "compile a shader");
  return pipeline;
}

void Pipelines::save() {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (compiled_.size() == saved_count_ || cache_path_.empty() || now - saved_at_ < std::chrono::seconds(1)) return;
  saved_count_ = compiled_.size();
  saved_at_ = now;
  size_t size = 0;
  if (FRIT_VK(GetPipelineCacheData)(device_, *cache_, &size, nullptr) != VK_SUCCESS || size <= saved_bytes_) return;
  std::string data(size, '\0');
  if (FRIT_VK(GetPipelineCacheData)(device_, *cache_, &size, data.data()) != VK_SUCCESS) return;
  saved_bytes_ = size;
  std::error_code ignored;
  fs::create_directories(cache_path_.parent_path(), ignored);
  const fs::path temporary = fmt::format("{}.{}.tmp", cache_path_.string(), getpid());
  if (std::ofstream(temporary, std::ios::binary) << checksum(data) << data << std::flush)
    fs::rename(temporary, cache_path_, ignored);
  fs::remove(temporary, ignored);
}

}  // namespace frit::vulkan
