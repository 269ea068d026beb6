// frit's C++ interface.
#pragma once

#include "frit/arithmetic.hpp"
#include "frit/error.hpp"
#include "frit/files.hpp"
#include "frit/model.hpp"
#include "frit/ops.hpp"
#include "frit/schema.hpp"
#include "frit/session.hpp"
#include "frit/tokenizer.hpp"
