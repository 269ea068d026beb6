// A package's operators and kernels, in the form that frit's own have.
#pragma once

#include <deque>
#include <variant>

#include "core/runtime/backend.hpp"
#include "frit/package.h"

namespace frit {

/// Its argument struct is an array of values, one for each field.
class PackageSchema : public Schema {
 public:
  PackageSchema(const frit_package_operator& declared, const char* its_vendor);
  PackageSchema(const PackageSchema&) = delete;
  PackageSchema& operator=(const PackageSchema&) = delete;

 private:
  template <class... Attributes>
  using OneOf = std::variant<Tensor, std::vector<Tensor>, std::string, std::optional<Device>, std::optional<Group>,
                             Attributes..., std::optional<Attributes>...>;
  using Value = OneOf<bool, int64_t, double, Scalar, Shape, std::vector<int64_t>, DType>;

  static const PackageSchema& of(const Schema& schema) { return static_cast<const PackageSchema&>(schema); }
  static std::shared_ptr<void> make_values(const Schema& schema, const void* arguments);
  static void call_rule(const Schema& schema, void* arguments, Check& check);
  static void call_decomposition(const Schema& schema, const void* arguments, PlanBuilder& plan);
  void add_field(const frit_package_field& declared);

  const frit_package_operator& declared_;
  std::vector<Field> fields_;
  std::deque<std::vector<std::string_view>> choices_;
  std::vector<Value> defaults_;
};

KernelEntry adopt_kernel(const Schema& schema, const frit_package_kernel& kernel);

}  // namespace frit
