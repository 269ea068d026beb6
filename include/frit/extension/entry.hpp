// How a package's kernels and rules reach frit.
#pragma once

#include "frit/extension/plan.hpp"

namespace frit::extension {

namespace bridge {

inline std::vector<frit_package_kernel>& kernels() {
  static std::vector<frit_package_kernel> all;
  return all;
}

}  // namespace bridge

/// "cpu", "cuda" or "vulkan". Any other name does not compile.
struct Backend {
  consteval Backend(const char* given) : name(given) {
    const std::string_view text = given;
    if (text != "cpu" && text != "cuda" && text != "vulkan") throw "a backend is \"cpu\", \"cuda\" or \"vulkan\"";
  }
  const char* name;
};

/// A static object of this type brings a kernel for one of the package's operators, or for one of frit's. It is tried
/// first. `plan` returns false to pass a call on: to frit's own kernel, or to the decomposition.
template <class Op>
class Kernel {
 public:
  using Planner = bool (*)(const Op& op, PlanBuilder& plan);

  /// `dtypes` are those of the principal field. The others may have any that the operator takes.
  Kernel(Backend backend, std::initializer_list<DType> dtypes, Planner plan) : plan_(plan) {
    uint64_t bits = 0;
    for (const DType dtype : dtypes) bits |= uint64_t{1} << static_cast<int>(dtype);
    bridge::kernels().push_back({Op::schema.name, Op::schema.version, backend.name, bits, this, call});
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

 private:
  static frit_status call(const void* self, frit_builder* builder, const frit_argument* arguments, size_t count,
                          bool* planned) {
    return bridge::guarded([&] {
      PlanBuilder plan(builder);
      const Op op = bridge::read_all<Op>(arguments, count);
      *planned = Op::knows(op) && static_cast<const Kernel*>(self)->plan_(op, plan);
    });
  }

  Planner plan_;
};

// The generated code of a package uses these.

template <class Op>
frit_status infer_for(frit_check* check, const frit_argument* arguments, size_t count) {
  return bridge::guarded([&] {
    Op op = bridge::read_all<Op>(arguments, count);
    infer(op, Check(check, op));
    // A rule may tidy an attribute, as by counting an axis from the start.
    bridge::Arguments after;
    Op::visit(op, after);
    for (const frit_argument& each : after.list) {
      if (each.kind == FRIT_ARGUMENT_TENSOR || each.kind == FRIT_ARGUMENT_TENSORS) continue;
      bridge::rethrow(bridge::host->set_attribute(check, &each));
    }
  });
}

template <class Op>
frit_status decompose_for(frit_builder* builder, const frit_argument* arguments, size_t count) {
  return bridge::guarded([&] {
    PlanBuilder plan(builder);
    decompose(bridge::read_all<Op>(arguments, count), plan);
  });
}

inline const frit_package* introduce(const frit_host* host, const char* vendor, const char* needs,
                                     std::span<const frit_package_operator> operators) {
  bridge::host = host;
  static const frit_package package{FRIT_PACKAGE_REVISION,   vendor,           needs,
                                    operators.data(),        operators.size(), bridge::kernels().data(),
                                    bridge::kernels().size()};
  return &package;
}

}  // namespace frit::extension
