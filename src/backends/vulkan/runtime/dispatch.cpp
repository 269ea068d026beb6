#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {
namespace {

struct View {
  std::byte* at;
  std::array<int64_t, 4> strides;
  uint32_t dtype;
  uint32_t unused;
};

}  // namespace

Dispatch::Dispatch(const Run& run, std::string_view shader, DType lane) : run_(run), variant_{shader, lane, {}} {}

Dispatch& Dispatch::view(const Tensor& x, std::optional<DType> as, bool written) {
  const bool in_memory = x && !x.as_number();
  View view{in_memory ? run_.data(x) : nullptr, {}, static_cast<uint32_t>(as.value_or(x.dtype())), 0};
  std::copy_n(x.byte_strides().begin(), std::min(x.rank(), 4), view.strides.begin());
  append(view);
  is_large_ = is_large_ || (in_memory && x.elements() >= kLarge);
  variant_.constants[views_++] = view.dtype;
  accesses_[accessed_++] = {in_memory ? extent_at(x, view.at) : Extent(), written};
  return *this;
}

Dispatch& Dispatch::add_counters(bool used) {
  const auto address = static_cast<intptr_t>(Target::current().counters);
  if (used) accesses_[accessed_++] = {{address, address + 1}, true};
  return add(address);
}

void Dispatch::launch(int64_t groups) {
  if (groups == 0) return;
  if (!is_large_) std::fill_n(variant_.constants.begin(), views_, kAnyDType);
  std::memcpy(arguments_.data(), &groups, sizeof groups);
  Target::current().recorder.dispatch(variant_, std::span(arguments_).first(size_), groups,
                                      std::span(accesses_).first(accessed_));
}

}  // namespace frit::vulkan
