
#include "core/c_api/bridge.hpp"

#include <array>
#include <cstring>

#include "core/dispatch/check.hpp"

namespace frit::c {
namespace {

static_assert(FRIT_CANCELLED == static_cast<int>(ErrorKind::cancelled));

/// A fixed buffer, so that running out of memory can be reported too.
thread_local std::array<char, 1024> last_error{};

}  // namespace

frit_status record(const char* message, frit_status status) noexcept {
  if (message != last_error.data()) std::strncpy(last_error.data(), message, last_error.size() - 1);
  return status;
}

frit_status record_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.what(), static_cast<frit_status>(error.kind()));
  } catch (const std::bad_alloc&) {
    return record("out of host memory", FRIT_ERROR_MEMORY);
  } catch (const std::exception& error) {
    return record(error.what(), FRIT_ERROR_RUNTIME);
  } catch (...) {
    return record("a callback threw an exception", FRIT_ERROR_RUNTIME);
  }
}

Shape from_c(frit_ints values) { return Shape(span_of(values)); }

std::vector<int64_t> pairs_from_c(frit_ints values) {
  require(values.count == 1 || values.count % 2 == 0, "there are {} values, expected one, or pairs", values.count);
  return {span_of(values).begin(), span_of(values).end()};
}

std::vector<Tensor> from_c(frit_tensors tensors) {
  std::vector<Tensor> list;
  for (const frit_tensor* tensor : span_of(tensors)) list.push_back(required(tensor, "a tensor of a list").tensor);
  return list;
}

DType dtype_from_c(frit_dtype dtype) {
  if (dtype < FRIT_BOOL || dtype > FRIT_Q6_K) fail(ErrorKind::type, "{} is not a dtype", dtype);
  return static_cast<DType>(dtype);
}

Device device_from_c(const char* id) { return id != nullptr ? Device(id) : Device(); }

Stream stream_from_c(const frit_stream* stream, Device device) {
  if (stream == nullptr) return Stream::current(device);
  if (stream->stream.device() != device) {
    fail(ErrorKind::value, "the work is for {}, but the stream is on {}", device.id(), stream->stream.device().id());
  }
  return stream->stream;
}

void* copy_for_c(const void* data, size_t bytes) {
  void* copy = std::calloc(bytes + 1, 1);
  if (copy == nullptr) throw std::bad_alloc();
  return bytes > 0 ? std::memcpy(copy, data, bytes) : copy;
}

void make_plan(const Schema& schema, void* arguments, size_t* workspace_bytes, frit_plan** plan) {
  try {
    with_subject(schema.name, [&] {
      required(workspace_bytes, "workspace_bytes") = 0;
      required(plan, "plan");
      for (const Field& field : schema.fields) {
        if (field.kind != FieldKind::output) continue;
        require(static_cast<bool>(tensor_at(field, arguments)), "output {} is NULL", field.name);
      }
    });
  } catch (const std::exception& error) {
    withdraw_call(schema, arguments, error);
    throw;
  }
  *plan = new frit_plan{plan_call(schema, arguments)};
  *workspace_bytes = (*plan)->plan.workspace_bytes();
}

}  // namespace frit::c

const char* frit_last_error() { return frit::c::last_error.data(); }

void frit_free(void* memory) { std::free(memory); }
