// The table of functions that packages call.
#pragma once

#include <list>

#include "core/c_api/bridge.hpp"
#include "core/dispatch/plan_builder.hpp"
#include "frit/package.h"

struct frit_check {
  const frit::Schema& schema;
  void* arguments;
  const frit::Check& check;
  std::vector<const frit::Field*> stated{};
};
struct frit_builder {
  frit::PlanBuilder& plan;
  /// The call that is being planned.
  const frit::Schema& schema;
  const void* arguments;
  std::list<frit::PlanBuilder::Scope> scopes{};
};
struct frit_run {
  const frit::Run& run;
};

namespace frit {

const frit_host& package_host();

/// Throws the failure of a package's callback, if it failed.
void rethrow(frit_status status);

}  // namespace frit
