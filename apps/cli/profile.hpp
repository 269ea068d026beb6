// frit bench model --profile
#pragma once

#include "limits.hpp"

namespace frit::cli {

/// Times the operators that `step` calls, the costliest first. Like calls, one for each layer, are replayed together as
/// a graph, so that their weights come from memory and their launches overlap as in the model.
Json profile(const std::function<void()>& step, const Limits& limits);
Table profile_table(const std::string& work, const Json& operators);

}  // namespace frit::cli
