// From an operator's arguments to a plan, or straight to a stream. Generated code enters here.
#pragma once

#include "frit/schema.hpp"

namespace frit {

/// Both allocate the outputs that `arguments` leaves undefined, and store them there.
Plan plan_call(const Schema& schema, void* arguments);
void run_call(const Schema& schema, void* arguments);

const Field& find_field(const Schema& schema, std::string_view name);

// The type-erased faces of an argument struct, for its schema.

template <class Op, auto Member>
void* locate_member(void* arguments) {
  return &(static_cast<Op*>(arguments)->*Member);
}

template <class Op>
std::shared_ptr<void> make_arguments(const void* arguments) {
  return arguments != nullptr ? std::make_shared<Op>(*static_cast<const Op*>(arguments)) : std::make_shared<Op>();
}

}  // namespace frit
