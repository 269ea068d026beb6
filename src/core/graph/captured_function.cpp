// A function's arguments and results have stand-ins too, which each run points at that run's tensors. So nothing is
// copied in or out, and the steps are enqueued one by one: a driver's graph would keep the first addresses.
#include <bit>
#include <utility>

#include "core/dispatch/check.hpp"
#include "core/graph/lowering.hpp"
#include "frit/graph.hpp"

namespace frit {
namespace {

using Tensors = CapturedFunction::Tensors;

Device device_of_arguments(const Tensors& arguments) { return arguments.empty() ? Device() : arguments[0].device(); }

/// The same tensor under a handle of its own, which tells it from any other way that the function has to reach it.
Tensor placeholder_for(Tensor argument) {
  const auto holder = std::make_shared<Place>(TensorAccess::place_of(argument));
  TensorAccess::place(argument, {holder, holder->storage.get()}, holder->offset);
  return argument;
}

}  // namespace

struct FunctionState {
  /// An argument, or memory that the function allocates and returns.
  struct Parameter {
    Buffer buffer;
    /// Where it was during the capture.
    std::weak_ptr<Storage> storage;
    int64_t offset = 0;
    const void* address = nullptr;
    bool is_written = false;
  };

  /// Memory that is the same at each run.
  struct FixedMemory {
    Extent extent;
    bool is_written = false;
  };

  struct Result {
    /// On a stand-in: its parameter's, or that of found memory.
    Tensor view;
    std::optional<size_t> parameter;
  };

  Captured capture(const Tensors& arguments, const CapturedFunction::Body& body);
  void add_result(Tensor result, Recording& recording);
  void note_accesses(const Captured& captured);
  bool has_new_overlap(const Tensors& arguments) const;

  Device device;
  std::string signature;
  /// The arguments come first.
  std::vector<Parameter> parameters{};
  std::vector<Result> results{};
  std::unordered_map<Storage*, FixedMemory> fixed{};
  /// Memory from outside the function, by its stand-ins. Once any of it is freed, the capture is stale.
  std::unordered_map<const Storage*, std::weak_ptr<Storage>> found{};
  /// Found memory that the function itself let go of. The first run still reads it.
  std::vector<std::shared_ptr<Storage>> held_for_first_run{};
  /// It has stored an argument, or a tensor that it made. Its next call may read that, so this capture runs only once.
  bool stores = false;
  std::atomic<bool> has_run = false;
  std::optional<Lowered> lowered{};
  /// Runs share the stand-ins, so they take turns.
  ForkSafeMutex mutex{};
};

Captured FunctionState::capture(const Tensors& arguments, const CapturedFunction::Body& body) {
  const Stream stream = Stream::current(device);
  Recording& recording = Recording::begin(stream.state(), Recording::Kind::function);
  try {
    Tensors placeholders;
    for (const Tensor& argument : arguments) {
      placeholders.push_back(placeholder_for(argument));
      recording.track(TensorAccess::place_of(placeholders.back()).storage, 0);
    }
    const Tensors returned = body(placeholders);
    for (const Tensor& placeholder : placeholders) {
      const auto [storage, offset] = TensorAccess::place_of(placeholder);
      parameters.push_back({recording.release(storage), storage, offset, placeholder.data()});
    }
    for (const Tensor& result : returned) add_result(result, recording);
    for (const auto& [address, each] : recording.found()) {
      found.emplace(each.stand_in.get(), each.storage);
      held_for_first_run.push_back(each.storage);
    }
  } catch (...) {
    recording.cancel();
    throw;
  }
  return recording.end();
}

void FunctionState::add_result(Tensor result, Recording& recording) {
  const Place place = TensorAccess::place_of(result);
  if (Buffer buffer = recording.release(place.storage); buffer.stand_in != nullptr)
    parameters.push_back({std::move(buffer), place.storage});
  const auto own = std::ranges::find_if(parameters, [&](const Parameter& each) {
    return !each.storage.owner_before(place.storage) && !place.storage.owner_before(each.storage);
  });
  if (own == parameters.end()) {
    if (place.storage != nullptr && !place.storage->number)
      TensorAccess::place(result, recording.find(place.storage), place.offset);
    return results.push_back({std::move(result), std::nullopt});
  }
  TensorAccess::place(result, own->buffer.stand_in, place.offset);
  results.push_back({std::move(result), own - parameters.begin()});
}

void FunctionState::note_accesses(const Captured& captured) {
  const auto note = [&](const Tensor& tensor, bool is_written) {
    Storage* storage = TensorAccess::storage(tensor);
    if (storage->number || tensor.elements() == 0 || captured.temporaries.contains(storage)) return;
    const auto own =
        std::ranges::find(parameters, storage, [](const Parameter& each) { return each.buffer.stand_in.get(); });
    if (own != parameters.end()) {
      own->is_written = own->is_written || is_written;
      return;
    }
    const Extent extent = extent_at(tensor, tensor.data());
    FixedMemory& memory = fixed.try_emplace(storage, FixedMemory{extent}).first->second;
    memory = {{std::min(memory.extent.first, extent.first), std::max(memory.extent.last, extent.last)},
              memory.is_written || is_written};
  };
  for (const Node& node : captured.nodes) {
    for (const Field& field : node.schema->fields) {
      for (const Tensor& tensor : tensors_of(field, node.arguments.get()))
        note(tensor, field.kind == FieldKind::output || field.kind == FieldKind::updated);
    }
  }
}

/// Checking and lowering saw only the overlaps that there were during the capture.
bool FunctionState::has_new_overlap(const Tensors& arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].data() == parameters[i].address) continue;
    const bool is_written = parameters[i].is_written;
    for (size_t k = 0; k < arguments.size(); ++k) {
      if (k != i && (is_written || parameters[k].is_written) && may_overlap(arguments[i], arguments[k])) return true;
    }
    const Extent extent = extent_at(arguments[i], arguments[i].data());
    for (const auto& [storage, memory] : fixed) {
      if ((is_written || memory.is_written) && extent.meets(memory.extent)) return true;
    }
  }
  return false;
}

CapturedFunction::CapturedFunction(const Tensors& arguments, const Body& body)
    : state_(new FunctionState{device_of_arguments(arguments), signature(arguments)}) {
  Captured captured = state_->capture(arguments, body);
  state_->note_accesses(captured);
  std::erase_if(state_->held_for_first_run, [](const auto& storage) { return storage.use_count() > 1; });
  state_->stores = std::ranges::any_of(captured.kept, [](const auto& storage) { return !storage->read_only; }) ||
                   std::ranges::any_of(state_->parameters, [](const auto& each) { return !each.storage.expired(); });
  state_->lowered.emplace(std::move(captured), state_->device);
}

std::string CapturedFunction::signature(const Tensors& arguments) {
  const Device device = device_of_arguments(arguments);
  std::string bytes = device.id();
  for (const Tensor& argument : arguments) {
    require(TensorAccess::number(argument) == nullptr, "a compiled function's argument is a number, not a tensor");
    require(argument.device() == device, "a compiled function's arguments are on {} and on {}, expected one device",
            device.id(), argument.device().id());
    const int alignment = std::countr_zero(reinterpret_cast<uintptr_t>(argument.data()) | kWorkspaceAlignment);
    for (const int value : {argument.rank(), static_cast<int>(argument.dtype()), alignment, int{argument.is_packed()},
                            int{argument.is_read_only()}}) {
      bytes.push_back(static_cast<char>(value));
    }
    for (const Shape* values : {&argument.shape(), &argument.byte_strides()})
      bytes.append(reinterpret_cast<const char*>(values->begin()), values->rank() * sizeof(int64_t));
  }
  return bytes;
}

std::optional<Tensors> CapturedFunction::run(const Tensors& arguments) const {
  FunctionState& state = *state_;
  require(signature(arguments) == state.signature,
          "the arguments' device, dtypes, shapes, strides or alignments are not those that were captured");
  StreamState& stream = current_stream(state.device).state();
  stream.refuse_while_capturing("run a captured function");
  const std::lock_guard lock(state.mutex);
  std::vector<std::shared_ptr<Storage>> held;
  for (const auto& [stand_in, storage] : state.found) {
    if (held.emplace_back(storage.lock()) == nullptr) return std::nullopt;
    held.back()->note_use(stream.order);
  }
  state.held_for_first_run.clear();
  if ((state.has_run.exchange(true) && state.stores) || state.has_new_overlap(arguments)) return std::nullopt;

  std::vector<Place> places;
  for (FunctionState::Parameter& parameter : state.parameters) {
    Storage& stand_in = *parameter.buffer.stand_in;
    if (places.size() < arguments.size()) {
      places.push_back(TensorAccess::place_of(arguments[places.size()]));
    } else if (const std::shared_ptr<Storage> kept = parameter.storage.lock()) {
      // The function kept a result that it also returned, so the run fills that very tensor.
      places.push_back({kept});
    } else {
      places.push_back({Storage::allocate(state.device, parameter.buffer.bytes)});
      places.back().storage->read_only = stand_in.read_only;
    }
    Place& place = places.back();
    place.offset -= parameter.offset;
    place.storage->note_use(stream.order);
    stand_in.data = place.storage->data != nullptr ? place.storage->data + place.offset : nullptr;
  }
  for (const auto& storage : state.lowered->kept) storage->note_use(stream.order);
  const auto temporaries = state.lowered->place_temporaries(state.device);
  stream.raising_faults([&] { stream.submit(state.lowered->program); });

  Tensors results;
  for (const auto& [view, parameter] : state.results) {
    Tensor& result = results.emplace_back(view);
    const auto found = state.found.find(TensorAccess::storage(view));
    if (!parameter && found == state.found.end()) continue;
    const Place place = parameter ? places[*parameter] : Place{found->second.lock()};
    TensorAccess::place(result, place.storage, place.offset + TensorAccess::offset(view));
  }
  return results;
}

bool CapturedFunction::is_stale() const {
  return (state_->stores && state_->has_run) ||
         std::ranges::any_of(state_->found, [](const auto& each) { return each.second.expired(); });
}

std::vector<std::string> CapturedFunction::launches() const { return state_->lowered->launches; }

}  // namespace frit
