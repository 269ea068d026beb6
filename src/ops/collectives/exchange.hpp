// Moving tensors between ranks while others are computed. Every operator that communicates plans with these.
#pragma once

#include <list>

#include "core/dispatch/plan_builder.hpp"
#include "frit/group.hpp"

namespace frit::ops {

/// Messages that leave together. Any view will do, and a rank may send to itself.
/// Between two ranks, sends and receives are matched in order, and have the same shapes.
class Exchange {
 public:
  explicit Exchange(PlanBuilder& plan) : plan_(&plan) {}

  void send(const Group& group, int peer, const Tensor& x);
  void receive(const Group& group, int peer, const Tensor& into);

  /// What is planned between these two runs beside the transfer, and must not touch its tensors.
  void start();
  void finish();
  void complete() {
    start();
    finish();
  }

 private:
  struct Item {
    int peer;
    Tensor tensor;
  };
  /// The messages of one group.
  struct GroupMessages {
    Group group;
    std::vector<Item> sends{};
    std::vector<Item> receives{};
  };

  GroupMessages& messages_of(const Group& group);
  void copy_own_messages(GroupMessages& batch) const;
  void start(const GroupMessages& batch) const;

  PlanBuilder* plan_;
  std::list<GroupMessages> groups_;
  /// Each strided target, after the temporary that stands in for it.
  std::vector<std::pair<Tensor, Tensor>> staged_;
};

/// One of the pieces that an operator's rows are cut into.
struct Chunk {
  int64_t index = 0;
  int64_t count = 1;
};

/// Computes one chunk's part of a phase, and says what must then travel for the next phase.
using Stage = std::function<void(Chunk, Exchange&)>;

/// Takes every chunk through the stages. While one chunk's messages travel, other chunks are computed.
void overlap(PlanBuilder& plan, int64_t chunks, const std::vector<Stage>& stages);

}  // namespace frit::ops
