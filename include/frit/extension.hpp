// For the code of operator packages. It is all in headers, over the table of C functions in package.h, so a package
// does not link with frit and keeps loading after frit is upgraded. Its names follow those that frit's own operators
// are written with.
#pragma once

#include "frit/extension/entry.hpp"
#include "frit/extension/ops.hpp"
