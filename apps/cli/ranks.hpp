// What the commands do when a launcher has started several of them on one model.
#pragma once

#include <optional>
#include <string>

#include "frit/group.hpp"

namespace frit::cli {

/// Waits for rank 0 as long as it takes, since a person may be typing there. Rank 0 waits only as long as usual.
void await_first_rank(const Group& group);
/// Rank 0's text, or its absence.
std::optional<std::string> from_first_rank(const Group& group, const std::optional<std::string>& text);

/// The device of the same backend that this rank's turn on its host gives.
Device device_of_rank(const Group& group, Device first);

/// The usual threads, but no more than this rank's share of the host's processors.
int threads_of_rank(const Group& group);

}  // namespace frit::cli
