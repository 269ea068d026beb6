// What a graph has become, and functions that are captured once and then run on other tensors.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frit/stream.hpp"

namespace frit {

/// The graph's launches in order, each as the names of the operators that it computes, with spaces between them.
FRIT_API std::vector<std::string> launches(const Graph& graph);

struct FunctionState;

/// A graph whose arguments and results are other tensors at each run. It does not keep alive any others that it uses.
class FRIT_API CapturedFunction {
 public:
  using Tensors = std::vector<Tensor>;
  using Body = std::function<Tensors(const Tensors& arguments)>;

  /// Calls `body` once and records its operators, without running them. They must all go to the current stream of the
  /// arguments' device, which without arguments is the default one.
  CapturedFunction(const Tensors& arguments, const Body& body);

  /// Bytes that stand for the device, dtypes, shapes, strides and alignments. A run's must be those of the capture.
  static std::string signature(const Tensors& arguments);

  /// Enqueues the operators on the current stream, and gives the results. Runs from several threads take turns.
  /// It does nothing, and gives nothing, if it is stale, or if an argument may share memory with another tensor and
  /// either is written.
  std::optional<Tensors> run(const Tensors& arguments) const;
  /// Whether the function must be captured again: a tensor that it used has been freed, or it stored one and has run.
  bool is_stale() const;

  std::vector<std::string> launches() const;

 private:
  std::shared_ptr<FunctionState> state_;
};

}  // namespace frit
