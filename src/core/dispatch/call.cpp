// Calling operators by name.
#include "core/dispatch/dispatch.hpp"
#include "core/dispatch/fields.hpp"
#include "core/fail.hpp"

namespace frit {

const Field& Call::field(std::string_view name) const { return find_field(*schema_, name); }

void* Call::locate(const Field& field, FieldKind kind) const {
  const bool mine = &field >= schema_->fields.data() && &field < schema_->fields.data() + schema_->fields.size();
  if (!mine || kind != (field.is_tensor() ? FieldKind::input : field.kind)) {
    fail(ErrorKind::type, "{}: {} does not hold a value of this type", schema_->name, field.name);
  }
  return field.locate(arguments_.get());
}

Call& Call::clear(const Field& field) {
  require(field.optional, "{}: {} is not optional", schema_->name, field.name);
  void* slot = locate(field, field.is_tensor() ? FieldKind::input : field.kind);
  with_field_type(field, [slot]<class T>(std::type_identity<T>) { *static_cast<T*>(slot) = T(); });
  return *this;
}

void require_attributes(const Schema& schema, uint32_t given) {
  for (size_t i = 0; i < schema.fields.size(); ++i) {
    const Field& field = schema.fields[i];
    const bool lacking = field.kind > FieldKind::inputs && field.is_required() && (given >> i & 1) == 0;
    require(!lacking, "{}: {} is required", schema.name, field.name);
  }
}

void* Call::complete_arguments() const {
  require_attributes(*schema_, given_);
  return arguments_.get();
}

void Call::run() { run_call(*schema_, complete_arguments()); }

Plan Call::plan() { return plan_call(*schema_, complete_arguments()); }

void Call::infer() { infer_call(*schema_, complete_arguments()); }

void Call::withdraw(const std::exception& reason) noexcept { withdraw_call(*schema_, arguments_.get(), reason); }

}  // namespace frit
