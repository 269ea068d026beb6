/* What a package that was built against a later frit begins with. */
#include "frit/package.h"

const frit_package* frit_package_entry(const frit_host* host) {
  static const frit_package package = {.revision = REVISION, .vendor = "future", .needs = NEEDS};
  (void)host;
  return &package;
}
