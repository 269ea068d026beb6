#include "ops/collectives/exchange.hpp"

#include "core/ranks/host_messages.hpp"
#include "core/ranks/negotiation.hpp"
#include "ops/staging.hpp"

namespace frit::ops {
namespace {

bool is_same_view(const Tensor& a, const Tensor& b) {
  return TensorAccess::storage(a) == TensorAccess::storage(b) && TensorAccess::offset(a) == TensorAccess::offset(b) &&
         a.byte_strides() == b.byte_strides();
}

}  // namespace

Exchange::GroupMessages& Exchange::messages_of(const Group& group) {
  const auto known =
      std::ranges::find(groups_, &group.state(), [](const GroupMessages& each) { return &each.group.state(); });
  return known != groups_.end() ? *known : groups_.emplace_back(GroupMessages{group});
}

void Exchange::send(const Group& group, int peer, const Tensor& x) {
  if (x.elements() > 0) messages_of(group).sends.push_back({peer, x});
}

void Exchange::receive(const Group& group, int peer, const Tensor& into) {
  if (into.elements() > 0) messages_of(group).receives.push_back({peer, into});
}

/// A direct transport keeps them, since it copies beside the stream's kernels.
void Exchange::copy_own_messages(GroupMessages& batch) const {
  const bool is_direct = batch.group.state().direct_to(plan_->device()) != nullptr;
  const auto is_own = [&](const Item& item) { return item.peer == batch.group.rank(); };
  auto target = batch.receives.begin();
  for (Item& source : batch.sends) {
    if (!is_own(source)) continue;
    target = std::find_if(target, batch.receives.end(), is_own);
    if (target == batch.receives.end()) fail(ErrorKind::runtime, "it sends itself a message that it does not receive");
    const bool is_there = is_same_view(source.tensor, target->tensor);
    if (!is_there && !is_direct) copy_into(*plan_, source.tensor, target->tensor);
    if (is_there || !is_direct) source.tensor = target->tensor = Tensor();
    ++target;
  }
  for (auto* items : {&batch.sends, &batch.receives})
    std::erase_if(*items, [](const Item& item) { return !item.tensor; });
}

void Exchange::start(const GroupMessages& batch) const {
  const auto addressed = [](const Run& run, const std::vector<Item>& items, const GroupState* direct) {
    std::vector<PeerMessage> messages;
    messages.reserve(items.size());
    for (const auto& [peer, tensor] : items) {
      messages.push_back(
          {direct != nullptr ? direct->members[peer].direct_address : peer, run.data(tensor), tensor.bytes()});
    }
    return messages;
  };
  Transport* direct = batch.group.state().direct_to(plan_->device());
  Step step = [=, own_timeout = plan_->negotiation().timeout](const Run& run) {
    const GroupState* state = direct != nullptr ? &batch.group.state() : nullptr;
    const Messages messages{addressed(run, batch.sends, state), addressed(run, batch.receives, state)};
    const double timeout = own_timeout.value_or(batch.group.timeout());
    batch.group.state().require_usable();
    if (direct != nullptr) return direct->start(messages, run, timeout);
    start_messages(batch.group, messages, run.queue, timeout);
  };
  direct != nullptr ? plan_->launch(std::move(step)) : plan_->on_host(std::move(step));
}

void Exchange::start() {
  for (GroupMessages& batch : groups_) {
    copy_own_messages(batch);
    const Item* previous = nullptr;
    Tensor previous_view;
    for (Item& item : batch.sends) {
      const bool repeats = previous != nullptr && is_same_view(item.tensor, previous_view) &&
                           item.tensor.shape() == previous_view.shape();
      previous_view = item.tensor;
      item.tensor = repeats ? previous->tensor : contiguous(*plan_, item.tensor);
      previous = &item;
    }
    for (auto& [peer, target] : batch.receives) {
      if (target.is_contiguous()) continue;
      target = staged_.emplace_back(plan_->temporary(target.shape(), target.dtype()), target).first;
    }
  }
  std::erase_if(groups_, [](const GroupMessages& batch) { return batch.sends.empty() && batch.receives.empty(); });
  for (const GroupMessages& batch : groups_) start(batch);
}

void Exchange::finish() {
  for (const GroupMessages& batch : groups_) {
    if (Transport* direct = batch.group.state().direct_to(plan_->device())) {
      plan_->launch([direct](const Run& run) { direct->finish(run.queue); });
    } else {
      plan_->on_host([](const Run& run) { wait_for_messages(run.queue); });
    }
  }
  for (const auto& [arrived, target] : staged_) copy_into(*plan_, arrived, target);
}

void overlap(PlanBuilder& plan, int64_t chunks, const std::vector<Stage>& stages) {
  // What a stage sends in one tick travels during the next, so the stage after it is two ticks behind.
  constexpr int64_t kLag = 2;
  Exchange under_way(plan);
  for (int64_t tick = 0; tick < chunks + kLag * (std::ssize(stages) - 1); ++tick) {
    Exchange next(plan);
    for (int64_t stage = 0; stage < std::ssize(stages); ++stage) {
      const int64_t chunk = tick - kLag * stage;
      if (chunk >= 0 && chunk < chunks) stages[stage]({chunk, chunks}, next);
    }
    under_way.finish();
    next.start();
    under_way = std::move(next);
  }
  under_way.finish();
}

}  // namespace frit::ops
