// What a command declares, and what it is given.
#pragma once

#include <filesystem>
#include <functional>

#include "cells.hpp"
#include "handles.hpp"

namespace frit::nu {

struct Plugin {
  explicit Plugin(int output) : engine(output), handles(engine) {}

  Engine engine;
  Handles handles;
  /// Calls take turns with the devices, so that the fault which a wait reports is the waiting call's own.
  std::mutex turn;
};

/// One run of a command.
class Invocation {
 public:
  /// Waits for the end of an input that streams.
  Invocation(Plugin& running, int64_t id, Node run, int interrupts);

  /// Nil if it was left out.
  Node argument(size_t index) const { return call_["positional"].at(index); }
  size_t argument_count() const { return call_["positional"].size(); }
  /// Nil if it was left out, or is a bare switch.
  Node flag(std::string_view name) const;
  bool is_set(std::string_view name) const;
  std::vector<std::string_view> flag_names() const;
  std::optional<DType> dtype() const;
  /// The shape in the arguments from `first` on, each an integer or a list of them, or else in --shape.
  Shape extents(size_t first = 0) const;
  /// `--device`, else $env.FRIT_DEVICE, else the fastest that has the dtype.
  std::string device_name() const;
  Device device_for(DType dtype) const;
  /// From Nu's current directory.
  std::filesystem::path resolve(const std::string& path) const;

  /// The input if that is one value, and the items if it is a list or a stream of them.
  Node input() const { return input_["Value"].at(0); }
  std::vector<Node> input_items() const;
  bool input_is_list() const { return input().tag() == "List" || input_.tag() == "ListStream"; }
  Cells input_cells(const Missing& missing = {}) const;
  /// If it is text or binary.
  std::optional<std::string> input_bytes() const;
  /// A list is taken as `from-nu` would take it.
  Tensor input_tensor() const;

  /// Undefined if the value is not a handle.
  Tensor held(Node value) const;
  /// A handle's tensor, or else the value beside `like`.
  Tensor operand(Node value, const Tensor& like) const;
  /// Waits until the tensor is complete.
  Packed result(const Tensor& tensor) const;

  Plugin& plugin;
  const int64_t id;
  const int interrupts;
  const Span head;
  const Values values;

 private:
  std::string ask_text(const Packed& question) const;

  Node call_;
  Node input_;
  std::vector<Message> streamed_;
};

/// The value of a handle, or else a number or a list that is given the dtype and the device of `like`.
Tensor operand_beside(Handles& handles, Node value, const Tensor& like);
Packed finished(Handles& handles, const Tensor& tensor, const Values& values);

struct Parameter {
  std::string name;
  /// Nu's name for its syntax. A switch has none.
  std::string_view shape;
  std::string description;
  char letter = '\0';
  bool required = false;
};

struct Example {
  std::string_view description;
  std::string_view source;
};

struct Command {
  /// What follows "frit".
  std::string name;
  std::string description;
  std::vector<Parameter> required{};
  std::vector<Parameter> optional{};
  std::optional<Parameter> rest{};
  std::vector<Parameter> flags{};
  std::vector<Example> examples{};
  /// Gives the result.
  std::function<Packed(const Invocation&)> run{};
  /// Instead: responds itself, and does not wait for its turn.
  std::function<void(const Invocation&)> stream{};

  Packed signature() const;
};

Parameter device_flag();
Parameter dtype_flag();
/// The arguments and the flag that `Invocation::extents` reads.
Parameter extents_parameter();
Parameter shape_flag();

std::vector<Command> conversion_commands();
std::vector<Command> matrix_commands();
std::vector<Command> operator_commands();
std::vector<Command> model_commands();

/// The response to something that is done to a handle: showing it, a cell path, an operator or `save`.
Packed operate_on_handle(Handles& handles, Node handle, Node operation, Span span);

inline Packed value_response(Packed value) {
  std::vector<Packed> with_metadata(2);
  with_metadata[0] = std::move(value);
  return tagged("PipelineData", tagged("Value", Packed::array(with_metadata)));
}

}  // namespace frit::nu
