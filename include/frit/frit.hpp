// frit's C++ interface.
#pragma once

#include "frit/arithmetic.hpp"
#include "frit/config.h"
#include "frit/error.hpp"
#include "frit/graph.hpp"
#include "frit/group.hpp"
#include "frit/ops.hpp"
#include "frit/packages.hpp"
#include "frit/random.hpp"
#include "frit/schema.hpp"
#include "frit/trace.hpp"

#if FRIT_HAS_FILES
#include "frit/files.hpp"
#endif
#if FRIT_HAS_MODELS
#include "frit/batch.hpp"
#include "frit/engine.hpp"
#include "frit/hub.hpp"
#include "frit/model.hpp"
#include "frit/session.hpp"
#include "frit/tokenizer.hpp"
#endif
