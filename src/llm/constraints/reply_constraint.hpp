#pragma once

#include "llm/constraints/constraint.hpp"
#include "llm/text/reply_format.hpp"

namespace frit::llm {

/// What to enforce on a whole reply, so that reasoning is free, calls follow `tool_choice` and their schemas, and the
/// `answer` follows its own constraint. It is empty if there is nothing to enforce, as for "auto" with no strict tool.
ConstraintSpec reply_constraint(const TokenizerState& tokenizer, const ReplyFormat& format, ConstraintSpec answer);

}  // namespace frit::llm
