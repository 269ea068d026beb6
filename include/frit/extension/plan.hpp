// What shape rules, decompositions and kernels work with.
#pragma once

#include <limits>
#include <map>

#include "frit/extension/arguments.hpp"
#include "frit/extension/run.hpp"

namespace frit::extension {

/// It knows each argument's name from its address, so messages need no labels.
class Check {
 public:
  template <class Op>
  Check(frit_check* check, const Op& op) : check_(check) {
    Op::visit(op, [this](const char* name, const auto& value) { names_[&value] = name; });
  }

  /// These pass an absent optional tensor.
  void shape(const Tensor& argument, const Shape& expected, const char* reason) const {
    bridge::rethrow(bridge::host->check_shape(check_, name_of(argument), bridge::to_c(expected), reason));
  }
  void rank(const Tensor& argument, int expected, const char* axes) const {
    bridge::rethrow(bridge::host->check_rank(check_, name_of(argument), expected, expected, axes));
  }
  void min_rank(const Tensor& argument, int least, const char* axes) const {
    bridge::rethrow(bridge::host->check_rank(check_, name_of(argument), least, std::numeric_limits<int>::max(), axes));
  }

  /// States an output's shape. Its dtype must be named unless the declaration leaves only one.
  void output(Tensor& argument, const Shape& shape, std::optional<DType> dtype = {}) const {
    argument = Tensor::made_by(bridge::host->state_output, check_, name_of(argument), bridge::to_c(shape),
                               dtype ? static_cast<frit_dtype>(*dtype) : frit_dtype{FRIT_DTYPE_DEFAULT});
  }

  const char* name_of(const Tensor& argument) const {
    const auto found = names_.find(&argument);
    require(found != names_.end(), "the shape rule checks a tensor that is not an argument");
    return found->second;
  }

 private:
  frit_check* check_;
  std::map<const void*, const char*> names_;
};

/// Collects the steps of one plan. Kernels add launches to it, and decompositions add other operators.
class PlanBuilder {
 public:
  explicit PlanBuilder(frit_builder* builder) : builder_(builder) {}

  /// Plans one operator, and returns its first output. An output that is left undefined becomes a temporary.
  template <class Op>
  Tensor operator()(const Op& op) {
    bridge::Arguments arguments;
    Op::visit(op, arguments);
    if constexpr (Op::schema.later != 0) arguments.drop_unused<Op>();
    std::array<frit_tensor*, Op::schema.outputs> handles{};
    bridge::rethrow(bridge::host->record(builder_, Op::schema.name, arguments.list.data(), arguments.list.size(),
                                         handles.data(), handles.size()));
    const std::vector<Tensor> outputs(handles.begin(), handles.end());
    return outputs.empty() ? Tensor() : outputs[0];
  }

  /// An uninitialised row-major tensor in the workspace. It lasts until the operator being planned ends.
  Tensor temporary(const Shape& shape, DType dtype) {
    return Tensor::made_by(bridge::host->temporary, builder_, bridge::to_c(shape), static_cast<frit_dtype>(dtype));
  }

  /// Adds `step(const Run&)`, which holds its tensors by value. It must only enqueue: a GPU's graph calls it once.
  template <class Step>
  void launch(Step step) {
    const auto call = [](void* state, const frit_run* run) {
      return bridge::guarded([&] { (*static_cast<const Step*>(state))(Run(run)); });
    };
    const auto destroy = [](void* state) { delete static_cast<Step*>(state); };
    bridge::rethrow(bridge::host->launch(builder_, call, new Step(std::move(step)), destroy));
  }

  /// Frees the temporaries made during its life, so that the tiles of a loop share memory.
  class Scope {
   public:
    explicit Scope(PlanBuilder& plan) : builder_(plan.builder_) { bridge::rethrow(bridge::host->open_scope(builder_)); }
    ~Scope() { bridge::host->close_scope(builder_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    frit_builder* builder_;
  };

  /// Plans an operator that has one output, by name.
  Tensor call(const char* name, std::initializer_list<frit_argument> arguments) {
    frit_tensor* output = nullptr;
    bridge::rethrow(bridge::host->record(builder_, name, arguments.begin(), arguments.size(), &output, 1));
    return Tensor(output);
  }

 private:
  frit_builder* builder_;
};

/// Copies, and converts to the dtype of `to`.
inline Tensor copy_into(PlanBuilder& plan, const Tensor& from, const Tensor& to) {
  return plan.call("astype", {frit_tensor_argument("x", from.handle()), frit_tensor_argument("y", to.handle()),
                              frit_dtype_argument("dtype", static_cast<frit_dtype>(to.dtype()))});
}

/// These give `x` itself where that will do, and otherwise a temporary. An absent tensor stays absent.
inline Tensor as_dtype(PlanBuilder& plan, const Tensor& x, DType dtype) {
  return !x || x.dtype() == dtype ? x : copy_into(plan, x, plan.temporary(x.shape(), dtype));
}
inline Tensor contiguous(PlanBuilder& plan, const Tensor& x) {
  return x.is_contiguous() ? x : copy_into(plan, x, plan.temporary(x.shape(), x.dtype()));
}

}  // namespace frit::extension
