// The tasks are taken in order, and a few chains are kept open, none of which depends on another. A task joins the
// chains that it depends on where the backend can plan the whole, and closes the others, which so run before it.
#include "core/graph/fusion.hpp"

#include "core/ranks/negotiation.hpp"

namespace frit {
namespace {

constexpr size_t kMostLinks = 32;
/// An open chain keeps its inputs in memory for longer.
constexpr size_t kMostOpenChains = 8;
/// After this many later uses of its temporary, a result is taken to be needed.
constexpr ptrdiff_t kLookAhead = 64;

bool same_view(const Tensor& a, const Tensor& b) {
  if (TensorAccess::storage(a) != TensorAccess::storage(b) || TensorAccess::offset(a) != TensorAccess::offset(b) ||
      a.dtype() != b.dtype() || a.shape() != b.shape()) {
    return false;
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.byte_strides()[axis] != b.byte_strides()[axis]) return false;
  }
  return true;
}

class Fuser {
 public:
  Fuser(std::span<const Task> tasks, const Temporaries& temporaries, Device device)
      : tasks_(tasks), device_(device), is_dead_(tasks.size()) {
    for (size_t i = 0; i < tasks.size(); ++i) {
      for (const Tensor& tensor : tasks[i].tensors) {
        if (!temporaries.contains(TensorAccess::storage(tensor))) continue;
        std::vector<size_t>& users = users_[TensorAccess::storage(tensor)];
        if (users.empty() || users.back() != i) users.push_back(i);
      }
    }
    for (size_t i = tasks.size(); i-- > 0;) is_dead_[i] = tasks[i].step != nullptr && !is_needed(i, {});
  }

  std::vector<Fused> fuse() && {
    for (size_t i = 0; i < tasks_.size(); ++i) {
      if (!is_dead_[i]) add(i);
    }
    for (Fused& chain : open_) close(std::move(chain));
    return std::move(closed_);
  }

 private:
  /// A view that a chain touches.
  struct View {
    Tensor tensor;
    int producer = Chain::kNone;
    int operand = Chain::kNone;
  };

  void add(size_t index) {
    const ArrayStep* step = tasks_[index].step;
    Fused joined{{index}, tasks_[index].tensors};
    std::vector<Fused> apart;
    for (Fused& chain : open_) {
      const auto depends = [&](size_t member) { return conflict(tasks_[member], tasks_[index]); };
      if (step != nullptr && std::ranges::none_of(chain.members, depends)) {
        apart.push_back(std::move(chain));
      } else if (step == nullptr || !try_to_join(chain, joined)) {
        close(std::move(chain));
      }
    }
    open_ = std::move(apart);
    if (step == nullptr || step->is_reduction()) return close(std::move(joined));
    open_.push_back(std::move(joined));
    if (open_.size() <= kMostOpenChains) return;
    close(std::move(open_.front()));
    open_.erase(open_.begin());
  }

  void close(Fused fused) {
    const Task& last = tasks_[fused.members.back()];
    if (last.step != nullptr && fused.members.size() == 1) {
      Negotiation none;
      PlanBuilder plan(*last.node->schema, device_, none);
      last.step->plan_alone(last.tensors, plan);
      fused.program = plan.finish();
    }
    closed_.push_back(std::move(fused));
  }

  bool try_to_join(const Fused& earlier, Fused& later) const {
    std::vector<size_t> members;
    std::ranges::merge(earlier.members, later.members, std::back_inserter(members));
    std::optional<Chain> chain = members.size() <= kMostLinks ? chain_of(members) : std::nullopt;
    const Task& last = tasks_[members.back()];
    Negotiation none;
    PlanBuilder plan(*last.node->schema, device_, none);
    if (!chain || !last.step->plan_chain(*chain, last.tensors, plan)) return false;
    later = {std::move(members), std::move(chain->operands), plan.finish()};
    if (last.step->is_reduction()) later.tensors.push_back(last.tensors[0]);
    return true;
  }

  /// Nothing if the tasks cannot be computed element by element.
  std::optional<Chain> chain_of(std::span<const size_t> members) const {
    Chain chain{tasks_[members[0]].tensors[0].shape()};
    std::vector<View> views;
    for (const size_t member : members) {
      const Task& task = tasks_[member];
      const bool fits = task.step->is_reduction() ? add_reduction(chain, views, task)
                                                  : add_link(chain, views, task, is_stored(member, members));
      if (!fits) return std::nullopt;
    }
    return chain;
  }

  bool add_link(Chain& chain, std::vector<View>& views, const Task& task, bool stores) const {
    if (task.tensors[0].shape() != chain.shape) return false;
    const auto operand_of = [&](View& view) {
      if (view.operand == Chain::kNone) {
        view.operand = static_cast<int>(chain.operands.size());
        chain.operands.push_back(view.tensor);
      }
      return view.operand;
    };
    Chain::Link link{task.step->function, task.tensors};
    for (size_t k = 1; k < task.tensors.size(); ++k) {
      if (TensorAccess::number(task.tensors[k]) != nullptr) continue;
      View* input = find_view(views, task.tensors[k].broadcast_to(chain.shape), false);
      if (input == nullptr) return false;
      link.producers[k] = input->producer;
      if (input->producer == Chain::kNone) link.operands[k] = operand_of(*input);
    }
    View* output = find_view(views, task.tensors[0], true);
    if (output == nullptr) return false;
    output->producer = static_cast<int>(chain.links.size());
    if (stores) link.operands[0] = operand_of(*output);
    chain.links.push_back(link);
    return true;
  }

  bool add_reduction(Chain& chain, std::vector<View>& views, const Task& task) const {
    const View* input = find_view(views, task.tensors[1], false);
    if (input == nullptr || input->producer == Chain::kNone) return false;
    chain.folded = input->producer;
    return std::ranges::none_of(views, [&](const View& view) { return overlap(view.tensor, task.tensors[0]); });
  }

  /// Adds the view if it is new. Null if another one reaches the same memory, and either is written.
  View* find_view(std::vector<View>& views, const Tensor& tensor, bool is_written) const {
    View* found = nullptr;
    for (View& view : views) {
      if (same_view(view.tensor, tensor)) {
        found = &view;
      } else if ((is_written || view.producer != Chain::kNone) && overlap(view.tensor, tensor)) {
        return nullptr;
      }
    }
    return found != nullptr ? found : &views.emplace_back(View{tensor});
  }

  bool is_stored(size_t writer, std::span<const size_t> members) const {
    const auto overwrites = [&](size_t member) {
      return member > writer && same_view(tasks_[member].tensors[0], tasks_[writer].tensors[0]);
    };
    return std::ranges::none_of(members, overwrites) && is_needed(writer, members);
  }

  /// Whether the caller, or a task other than `members`, may see what a step writes.
  bool is_needed(size_t writer, std::span<const size_t> members) const {
    const Tensor& written = tasks_[writer].tensors[0];
    const auto users = users_.find(TensorAccess::storage(written));
    if (users == users_.end()) return true;
    const auto first = std::ranges::upper_bound(users->second, writer);
    for (auto user = first; user != users->second.end(); ++user) {
      if (user - first == kLookAhead) return true;
      if (is_dead_[*user]) continue;
      const Task& task = tasks_[*user];
      const bool is_member = std::ranges::binary_search(members, *user);
      for (size_t k = task.step != nullptr ? 1 : 0; k < task.tensors.size() && !is_member; ++k) {
        if (overlap(task.tensors[k], written)) return true;
      }
      if (task.step != nullptr && same_view(task.tensors[0], written)) return false;
    }
    return false;
  }

  /// Whether one of two steps writes what the other touches.
  bool conflict(const Task& a, const Task& b) const {
    for (size_t i = 0; i < a.tensors.size(); ++i) {
      for (size_t k = 0; k < b.tensors.size(); ++k) {
        if ((i == 0 || k == 0) && overlap(a.tensors[i], b.tensors[k])) return true;
      }
    }
    return false;
  }

  /// A temporary's address was freed during the capture, so it means nothing beside that of other memory.
  bool overlap(const Tensor& a, const Tensor& b) const {
    const Storage* first = TensorAccess::storage(a);
    const Storage* second = TensorAccess::storage(b);
    if (first->number || second->number) return false;
    return (first == second || (!users_.contains(first) && !users_.contains(second))) && may_overlap(a, b);
  }

  std::span<const Task> tasks_;
  Device device_;
  /// The tasks that touch each temporary.
  std::unordered_map<const Storage*, std::vector<size_t>> users_;
  std::vector<bool> is_dead_;
  std::vector<Fused> open_;
  std::vector<Fused> closed_;
};

}  // namespace

std::vector<Fused> fuse(std::span<const Task> tasks, const Temporaries& temporaries, Device device) {
  return Fuser(tasks, temporaries, device).fuse();
}

}  // namespace frit
