// The C functions on devices, streams, plans and graphs.
#include <bit>

#include "core/c_api/bridge.hpp"
#include "core/graph/graph_state.hpp"
#include "core/runtime/backend.hpp"
#include "frit/graph.h"
#include "frit/random.hpp"

using namespace frit;
using namespace frit::c;

const char* frit_version() { return version().data(); }

frit_status frit_device_count(size_t* count) {
  return guarded([&] { required(count, "count") = devices().size(); });
}

frit_status frit_device_at(size_t index, const char** device) {
  return made(device, "device", [&] {
    const std::vector<Device> all = devices();
    require(index < all.size(), "index is {}, but there are {} devices", index, all.size());
    return all[index].id().c_str();
  });
}

frit_status frit_device_describe(const char* device, frit_device_info* info) {
  return guarded([&] {
    const Device found = device_from_c(device);
    const MemoryUse use = found.memory();
    required(info, "info") = {found.id().c_str(),
                              found.name().c_str(),
                              found.features().c_str(),
                              found.total_memory(),
                              use.in_use,
                              use.reserved,
                              use.peak,
                              use.limit,
                              found.keeps_subnormals()};
  });
}

frit_status frit_device_set_memory_limit(const char* device, size_t bytes) {
  return guarded([&] { device_from_c(device).set_memory_limit(bytes); });
}

frit_status frit_device_trim(const char* device) {
  return guarded([&] { device_from_c(device).trim(); });
}

int frit_thread_count() {
  int count = 1;
  guarded([&] { count = thread_count(); });
  return count;
}

frit_status frit_set_thread_count(int count) {
  return guarded([&] { set_thread_count(count); });
}

void frit_seed(int64_t value) { seed(value); }

frit_status frit_stream_create(const char* device, frit_stream** stream) {
  return made(stream, "stream", [&] { return Stream(device_from_c(device)); });
}

frit_status frit_stream_current(const char* device, frit_stream** stream) {
  return made(stream, "stream", [&] { return Stream::current(device_from_c(device)); });
}

frit_status frit_stream_borrow(const char* device, void* cuda_stream, frit_stream** stream) {
  return made(stream, "stream", [&] { return Stream(device_from_c(device), std::bit_cast<uintptr_t>(cuda_stream)); });
}

void* frit_stream_handle(const frit_stream* stream) {
  return stream != nullptr ? std::bit_cast<void*>(stream->stream.handle()) : nullptr;
}

frit_status frit_stream_synchronize(frit_stream* stream) {
  return guarded([&] { required(stream, "stream").stream.synchronize(); });
}

frit_status frit_stream_wait_for(frit_stream* stream, const frit_stream* other) {
  return guarded([&] { required(stream, "stream").stream.wait_for(required(other, "other").stream); });
}

frit_status frit_stream_begin_capture(frit_stream* stream) {
  return guarded([&] { required(stream, "stream").stream.begin_capture(); });
}

frit_status frit_stream_end_capture(frit_stream* stream, frit_graph** graph) {
  return made(graph, "graph", [&] { return required(stream, "stream").stream.end_capture(); });
}

void frit_stream_cancel_capture(frit_stream* stream) {
  if (stream != nullptr) stream->stream.cancel_capture();
}

void frit_stream_destroy(frit_stream* stream) { delete stream; }

frit_status frit_plan_run(const frit_plan* plan, void* workspace, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const Plan& ready = required(plan, "plan").plan;
    if (workspace != nullptr && ready.workspace_bytes() > 0 && !ready.device().runtime().reaches(workspace)) {
      fail(ErrorKind::value, "the workspace is not memory on {}, where the plan runs", ready.device().id());
    }
    if (stream != nullptr) return ready.run(workspace, bytes, stream->stream);
    ready.run(workspace, bytes, Stream::current(ready.device()));
  });
}

frit_status frit_plan_rebind(frit_plan* plan, const char* const* names, frit_tensor* const* tensors, size_t count) {
  return guarded([&] {
    require(count == 0 || (names != nullptr && tensors != nullptr), "names or tensors is NULL");
    std::vector<Plan::Binding> bindings;
    for (size_t i = 0; i < count; ++i) bindings.push_back({text_of(names[i], "a name"), from_c(tensors[i])});
    required(plan, "plan").plan.rebind(bindings);
  });
}

frit_status frit_plan_tensor(const frit_plan* plan, const char* name, frit_tensor** tensor) {
  return made(tensor, "tensor", [&] {
    Tensor found = required(plan, "plan").plan.tensor(text_of(name, "name"));
    require(static_cast<bool>(found), "the plan was made without {}", name);
    return found;
  });
}

void frit_plan_destroy(frit_plan* plan) { delete plan; }

frit_status frit_graph_replay(const frit_graph* graph) {
  return guarded([&] { required(graph, "graph").graph.replay(); });
}

size_t frit_graph_launch_count(const frit_graph* graph) {
  return graph != nullptr ? GraphState::of(graph->graph).lowered.launches.size() : 0;
}

const char* frit_graph_launch_operators(const frit_graph* graph, size_t index) {
  if (index >= frit_graph_launch_count(graph)) return nullptr;
  return GraphState::of(graph->graph).lowered.launches[index].c_str();
}

void frit_graph_destroy(frit_graph* graph) { delete graph; }
