// What the C functions of model.h, engine.h and embedding.h share.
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

Progress progress_of(const auto& options) {
  if (options.on_progress == nullptr) return {};
  return [options](std::string_view task, int64_t done, int64_t total) {
    return options.on_progress(options.state, std::string(task).c_str(), done, total);
  };
}

/// `list` and `entry` name them in an error.
template <class Text>
std::vector<Text> texts_from_c(const char* const* given, size_t count, const char* list, const char* entry) {
  std::vector<Text> texts;
  for (const char* text : span_of(given, count, list)) texts.emplace_back(std::string(text_of(text, entry)));
  return texts;
}

GenerateOptions generate_options(const frit_generate_options* given);

}  // namespace frit::c
