// Calling operators by name.
#include "core/dispatch.hpp"
#include "core/fail.hpp"

namespace frit {

const Schema& find_operator(std::string_view name) {
  for (const Schema* schema : operators()) {
    if (schema->name == name) return *schema;
  }
  fail(ErrorKind::value, "there is no operator called '{}'", name);
}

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
  static_cast<std::optional<int64_t>*>(locate(field, FieldKind::integer))->reset();
  return *this;
}

void Call::run() { run_call(*schema_, arguments_.get()); }

Plan Call::plan() { return plan_call(*schema_, arguments_.get()); }

}  // namespace frit
