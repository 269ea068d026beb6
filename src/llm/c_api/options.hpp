// What the C functions of model.h and engine.h share.
#pragma once

#include "core/c_api/bridge.hpp"
#include "frit/model.h"
#include "frit/model.hpp"

struct frit_model {
  frit::Model model;
};

namespace frit::c {

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

inline std::optional<DType> dtype_named(const char* name) {
  return name != nullptr ? std::optional(parse_dtype(name)) : std::nullopt;
}

inline std::optional<int64_t> unless_zero(int64_t value) { return value != 0 ? std::optional(value) : std::nullopt; }

GenerateOptions generate_options(const frit_generate_options* given);

}  // namespace frit::c
