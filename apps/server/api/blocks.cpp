#include "server/api/blocks.hpp"

namespace frit::server {

void BlockWriter::add(size_t /*index*/, const Request& /*request*/, const Answer& part) {
  if (!std::exchange(has_begun_, true)) begin(part.usage);
  if (!part.reasoning.empty()) write(Kind::reasoning, part.reasoning);
  if (!part.text.empty()) write(Kind::text, part.text);
  for (const ToolCall& call : part.tool_calls) write(Kind::call, call.arguments, call);
  ending_ = part.finish;
  stop_string_ = part.stop;
  if (ending_ != Finish::not_yet && current_) close(*current_);
}

void BlockWriter::write(Kind kind, const std::string& text, const ToolCall& call) {
  if (!current_ || current_->kind != kind || kind == Kind::call) {
    if (current_) close(*current_);
    current_ = Block{.kind = kind, .index = current_ ? current_->index + 1 : 0, .call = call};
    open(*current_);
  }
  current_->text += text;
  if (streams()) grow(*current_, text);
}

}  // namespace frit::server
