// The tensors that Nu holds values for.
#pragma once

#include <unordered_map>

#include "engine.hpp"
#include "frit/tensor.hpp"
#include "value.hpp"

namespace frit::nu {

class Handles {
 public:
  explicit Handles(Engine& engine);

  /// Nu reports each value that we give it as dropped once, so even a tensor that has a handle gets a new one.
  Packed mint(const Tensor& tensor, const Values& values);
  /// `handle` is the content of a custom value.
  Tensor find(Node handle);
  void drop(Node handle);
  /// The process has other state to keep, so Nu must not stop it when the last handle goes.
  void keep_running_for_good();

 private:
  /// Nu stops an idle plugin, unless it is told not to.
  void keep_running(bool wanted);

  Engine& engine_;
  /// Every handle starts with it. It tells those of this process from those of an earlier one.
  std::string generation_;
  std::mutex mutex_;
  int64_t minted_ = 0;
  bool runs_for_good_ = false;
  std::unordered_map<std::string, Tensor> tensors_;
};

}  // namespace frit::nu
