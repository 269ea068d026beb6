#include "llm/text/jinja/loop.hpp"

namespace frit::llm::jinja {

Value Loop::attribute(const Text& name) {
  const std::string_view wanted = name.view();
  const int64_t length = std::ssize(list_->items);
  if (wanted == "index0") return index_;
  if (wanted == "index") return index_ + 1;
  if (wanted == "first") return index_ == 0;
  if (wanted == "last") return index_ + 1 == length;
  if (wanted == "length") return length;
  if (wanted == "revindex") return length - index_;
  if (wanted == "revindex0") return length - index_ - 1;
  if (wanted == "depth0") return level_;
  if (wanted == "depth") return level_ + 1;
  if (wanted == "previtem" && index_ > 0) return list_->items[index_ - 1];
  if (wanted == "nextitem" && index_ + 1 < length) return list_->items[index_ + 1];
  if (wanted == "cycle" || wanted == "changed") return bind(wanted == "cycle" ? cycle : changed, {shared_from_this()});
  return Undefined{name};
}

Value Loop::call(Arguments& arguments) {
  require(static_cast<bool>(recurse), "the loop is called, but is not marked as recursive");
  return recurse(arguments.take("iterable"));
}

Value Loop::cycle(const Value& self, Arguments& arguments) {
  const Values choices = arguments.take_rest();
  require(!choices.empty(), "there is nothing to cycle through");
  return choices[static_cast<Loop&>(*self.object()).index_ % choices.size()];
}

Value Loop::changed(const Value& self, Arguments& arguments) {
  Value*& watched = static_cast<Loop&>(*self.object()).watched_;
  if (watched == nullptr) watched = Sandbox::keep(make<Value>());
  const Value now = arguments.take_rest();
  return std::exchange(*watched, now) != now;
}

}  // namespace frit::llm::jinja
