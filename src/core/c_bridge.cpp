// The C functions of runtime.h.
#include "core/c_bridge.hpp"

#include <array>
#include <cstring>

namespace frit::c {
namespace {

static_assert(FRIT_Q6_K + 1 == kDTypes.size() && FRIT_F32 == static_cast<int>(DType::f32));
static_assert(FRIT_CANCELLED == static_cast<int>(ErrorKind::cancelled));

/// A fixed buffer, so that running out of memory can be reported too.
thread_local std::array<char, 1024> last_error{};

frit_status record(const char* message, frit_status status) {
  std::strncpy(last_error.data(), message, last_error.size() - 1);
  return status;
}

auto span_of(const auto& list) {
  require(list.values != nullptr || list.count == 0, "a list of {} values is NULL", list.count);
  return std::span(list.values, list.count);
}

Device device_from_c(const char* id) { return id != nullptr ? Device(id) : Device(); }

Stream stream_from_c(const frit_stream* stream, Device device) {
  return stream != nullptr ? stream->stream : Stream::current(device);
}

}  // namespace

frit_status record_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.what(), static_cast<frit_status>(error.kind()));
  } catch (const std::bad_alloc&) {
    return record("out of host memory", FRIT_ERROR_MEMORY);
  } catch (const std::exception& error) {
    return record(error.what(), FRIT_ERROR_RUNTIME);
  }
}

Shape from_c(frit_ints values) { return Shape(span_of(values)); }

std::vector<int64_t> pairs_from_c(frit_ints values) { return {span_of(values).begin(), span_of(values).end()}; }

std::vector<Tensor> from_c(frit_tensors tensors) {
  std::vector<Tensor> list;
  for (const frit_tensor* tensor : span_of(tensors)) list.push_back(from_c(tensor));
  return list;
}

DType dtype_from_c(frit_dtype dtype) {
  if (dtype < FRIT_BOOL || dtype > FRIT_Q6_K) fail(ErrorKind::type, "{} is not a dtype", dtype);
  return static_cast<DType>(dtype);
}

void make_plan(const Schema& schema, void* arguments, size_t* workspace_bytes, frit_plan** plan) {
  with_subject(schema.name, [&] {
    required(plan, "plan") = nullptr;
    required(workspace_bytes, "workspace_bytes") = 0;
    for (const Field& field : schema.fields) {
      if (field.kind != FieldKind::output) continue;
      require(static_cast<bool>(*static_cast<Tensor*>(field.locate(arguments))), "output {} is NULL", field.name);
    }
  });
  *plan = new frit_plan{plan_call(schema, arguments)};
  *workspace_bytes = (*plan)->plan.workspace_bytes();
}

}  // namespace frit::c

using frit::c::guarded;
using frit::c::required;

const char* frit_last_error() { return frit::c::last_error.data(); }

frit_status frit_tensor_create(frit_ints shape, frit_dtype dtype, const char* device, frit_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    *tensor = new frit_tensor{
        frit::Tensor::empty(frit::c::from_c(shape), frit::c::dtype_from_c(dtype), frit::c::device_from_c(device))};
  });
}

frit_status frit_tensor_number(frit_scalar value, frit_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor") = nullptr;
    *tensor = new frit_tensor{frit::Tensor::number(frit::c::from_c(value))};
  });
}

frit_status frit_tensor_write(frit_tensor* tensor, const void* host, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const frit::StreamScope scope(frit::c::stream_from_c(stream, required(tensor, "tensor").tensor.device()));
    tensor->tensor.write(host, bytes);
  });
}

frit_status frit_tensor_read(const frit_tensor* tensor, void* host, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const frit::StreamScope scope(frit::c::stream_from_c(stream, required(tensor, "tensor").tensor.device()));
    tensor->tensor.read(host, bytes);
  });
}

frit_ints frit_tensor_shape(const frit_tensor* tensor) {
  if (tensor == nullptr) return {nullptr, 0};
  return {tensor->tensor.shape().begin(), static_cast<size_t>(tensor->tensor.rank())};
}

frit_dtype frit_tensor_dtype(const frit_tensor* tensor) {
  return tensor != nullptr ? static_cast<frit_dtype>(tensor->tensor.dtype()) : FRIT_DTYPE_DEFAULT;
}

void* frit_tensor_data(const frit_tensor* tensor) { return tensor != nullptr ? tensor->tensor.data() : nullptr; }

void frit_tensor_destroy(frit_tensor* tensor) { delete tensor; }

frit_status frit_stream_create(const char* device, frit_stream** stream) {
  return guarded([&] {
    required(stream, "stream") = nullptr;
    *stream = new frit_stream{frit::Stream(frit::c::device_from_c(device))};
  });
}

frit_status frit_stream_synchronize(frit_stream* stream) {
  return guarded([&] { required(stream, "stream").stream.synchronize(); });
}

frit_status frit_stream_begin_capture(frit_stream* stream) {
  return guarded([&] { required(stream, "stream").stream.begin_capture(); });
}

frit_status frit_stream_end_capture(frit_stream* stream, frit_graph** graph) {
  return guarded([&] {
    required(graph, "graph") = nullptr;
    *graph = new frit_graph{required(stream, "stream").stream.end_capture()};
  });
}

void frit_stream_destroy(frit_stream* stream) { delete stream; }

frit_status frit_plan_run(const frit_plan* plan, void* workspace, size_t bytes, frit_stream* stream) {
  return guarded([&] {
    const frit::Plan& ready = required(plan, "plan").plan;
    ready.run(workspace, bytes, frit::c::stream_from_c(stream, ready.device()));
  });
}

frit_status frit_plan_rebind(frit_plan* plan, const char* const* names, frit_tensor* const* tensors, size_t count) {
  return guarded([&] {
    frit::require(count == 0 || (names != nullptr && tensors != nullptr), "names or tensors is NULL");
    std::vector<frit::Plan::Binding> bindings;
    for (size_t i = 0; i < count; ++i) bindings.push_back({&required(names[i], "a name"), frit::c::from_c(tensors[i])});
    required(plan, "plan").plan.rebind(bindings);
  });
}

void frit_plan_destroy(frit_plan* plan) { delete plan; }

frit_status frit_graph_replay(const frit_graph* graph) {
  return guarded([&] { required(graph, "graph").graph.replay(); });
}

void frit_graph_destroy(frit_graph* graph) { delete graph; }
