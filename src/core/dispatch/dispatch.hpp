// From an operator's arguments to a plan, or straight to a stream. Generated code enters here.
#pragma once

#include "frit/schema.hpp"

namespace frit {

/// Both allocate the outputs that `arguments` leaves undefined, and store them there.
Plan plan_call(const Schema& schema, void* arguments);
void run_call(const Schema& schema, void* arguments);

/// Gives those outputs a shape and a dtype, and no memory.
void infer_call(const Schema& schema, void* arguments);

/// In place of those, for a call that is at fault already: the other ranks of its groups get the error.
void withdraw_call(const Schema& schema, void* arguments, const std::exception& reason) noexcept;

const Field& find_field(const Schema& schema, std::string_view name);
/// `given` has one bit for each field that has been set.
void require_attributes(const Schema& schema, uint32_t given);
/// The one device that all the arguments name.
Device device_of_call(const Schema& schema, void* arguments);

/// For `Schema::make`.
template <class Op>
std::shared_ptr<void> make_arguments(const Schema& /*schema*/, const void* arguments) {
  if (arguments != nullptr) return std::make_shared<Op>(*static_cast<const Op*>(arguments));
  return std::make_shared_for_overwrite<Op>();  // Every member has its own initialiser.
}

}  // namespace frit
