#pragma once

#include "llm/text/jinja/value.hpp"

namespace frit::llm::jinja {

/// The variable `loop`.
class Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  /// `level` counts the recursions that it lies within.
  Loop(std::shared_ptr<const List> list, int64_t level) : Object(list->depth), list_(std::move(list)), level_(level) {}

  /// The next item, or null after the last.
  const Value* advance() { return index_ + 1 < std::ssize(list_->items) ? &list_->items[++index_] : nullptr; }

  Value attribute(const Text& name) override;
  Value call(Arguments& arguments) override;

  /// If the loop is recursive, it runs on other items.
  std::function<Text(const Value& items)> recurse;

 private:
  static Value cycle(const Value& self, Arguments& arguments);
  static Value changed(const Value& self, Arguments& arguments);

  std::shared_ptr<const List> list_;
  int64_t level_;
  int64_t index_ = -1;
  /// What `changed` was last called with.
  Value* watched_ = nullptr;
};

}  // namespace frit::llm::jinja
