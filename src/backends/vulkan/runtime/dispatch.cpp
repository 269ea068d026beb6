#include "vulkan/runtime/dispatch.hpp"

#include <numeric>

namespace frit::vulkan {
namespace {

/// Dispatches that write different columns of the same rows need no barrier between them.
Access access_to(const Tensor& x, const std::byte* at, bool writes) {
  Access access{extent_at(x, at), writes};
  if (x.rank() < 2 || is_block(x.dtype()) || x.byte_strides()[x.rank() - 1] != info(x.dtype()).bytes) return access;
  access.row_bytes = x.size(-1) * info(x.dtype()).bytes;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    if (x.size(axis) > 1) access.period = std::gcd(access.period, x.byte_strides()[axis]);
  }
  return access;
}

}  // namespace

shaders::View Dispatch::view(const Tensor& x, std::optional<DType> as, bool written) {
  const bool in_memory = x && !x.as_number();
  std::byte* at = in_memory ? run_.data(x) : nullptr;
  std::array<int64_t, 4> strides{};
  std::copy_n(x.byte_strides().begin(), std::min(x.rank(), 4), strides.begin());
  const DType dtype = as.value_or(x.dtype());
  is_large_ = is_large_ || (in_memory && x.elements() >= kLarge);
  if (views_ < kFullSubgroupsConstant) variant_.constants[views_++] = static_cast<uint32_t>(dtype);
  accesses_[accessed_++] = in_memory ? access_to(x, at, written) : Access{{}, written};
  return {reinterpret_cast<intptr_t>(at), strides, dtype, 0};
}

int64_t Dispatch::counters(bool used) {
  const auto address = static_cast<intptr_t>(Target::current().counters);
  if (used) accesses_[accessed_++] = {{address, address + 1}, true};
  return address;
}

void Dispatch::record(int64_t groups, std::span<const std::byte> arguments) {
  if (groups == 0) return;
  if (!is_large_) std::fill_n(variant_.constants.begin(), views_, kAnyDType);
  std::array<std::byte, kMaxArgumentBytes> block;
  std::memcpy(block.data(), &groups, sizeof groups);
  std::ranges::copy(arguments, block.begin() + sizeof groups);
  Target::current().recorder.dispatch(variant_, std::span(block).first(sizeof groups + arguments.size()), groups,
                                      std::span(accesses_).first(accessed_));
}

}  // namespace frit::vulkan
