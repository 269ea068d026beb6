#include "handles.hpp"

#include <random>

namespace frit::nu {

Handles::Handles(Engine& engine) : engine_(engine) {
  std::random_device random;
  generation_ = fmt::format("{:08x}{:08x}", random(), random());
}

void Handles::keep_running(bool wanted) { engine_.send(tagged("Option", tagged("GcDisabled", wanted))); }

Packed Handles::mint(const Tensor& tensor, const Values& values) {
  const std::lock_guard lock(mutex_);
  if (tensors_.empty()) keep_running(true);
  const std::string key = generation_ + std::to_string(minted_++);
  tensors_[key] = tensor;
  return values.of("Custom", Packed::map({{"type", "PluginCustomValue"},
                                          {"name", "tensor"},
                                          {"data", Packed::binary(key)},
                                          {"notify_on_drop", true}}));
}

Tensor Handles::find(Node handle) {
  const std::string key = handle["data"].bytes();
  const std::lock_guard lock(mutex_);
  if (const auto found = tensors_.find(key); found != tensors_.end()) return found->second;
  if (key.starts_with(generation_)) refuse("this tensor has been freed");
  refuse("this tensor is from before the frit plugin restarted, and its memory went with that process: make it again");
}

void Handles::drop(Node handle) {
  decltype(tensors_)::node_type freed_after_the_lock;
  const std::lock_guard lock(mutex_);
  freed_after_the_lock = tensors_.extract(handle["data"].bytes());
  if (freed_after_the_lock && tensors_.empty() && !runs_for_good_) keep_running(false);
}

void Handles::keep_running_for_good() {
  const std::lock_guard lock(mutex_);
  runs_for_good_ = true;
  keep_running(true);
}

}  // namespace frit::nu
