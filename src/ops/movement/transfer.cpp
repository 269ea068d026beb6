// The methods of Tensor that move data. They stand here because a strided tensor needs an operator to move.
#include "core/fail.hpp"
#include "core/runtime/stream_state.hpp"
#include "frit/ops/movement.hpp"

namespace frit {
namespace {

void require_host_buffer(const Tensor& tensor, const void* host, size_t bytes) {
  require(bytes == tensor.bytes(), "the host buffer has {} bytes, expected {} for {} {}", bytes, tensor.bytes(),
          tensor.dtype(), tensor.shape());
  require(host != nullptr || bytes == 0, "the host buffer is null");
}

}  // namespace

Tensor Tensor::from_host(const void* data, const Shape& shape, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  tensor.write(data, tensor.bytes());
  return tensor;
}

Tensor Tensor::contiguous() const {
  require_plain("copy");
  return is_contiguous() ? *this : copy(*this);
}

Tensor Tensor::reshape(const Shape& shape) const {
  const Tensor view = try_reshape(shape);
  return view ? view : copy(*this).try_reshape(shape);
}

Tensor Tensor::astype(DType dtype) const { return dtype == dtype_ ? *this : frit::astype(*this, dtype); }

Tensor Tensor::to(Device target) const {
  if (target == device()) return *this;
  require_dtype(target, dtype_);
  const Tensor source = contiguous();
  if (device().is_cpu()) {
    Stream::current(device()).synchronize();
    return from_host(source.data(), shape_, dtype_, target);
  }
  const Tensor host = empty(shape_, dtype_, Device::cpu());
  source.read(host.data(), host.bytes());
  return host.to(target);
}

void Tensor::read(void* host, size_t host_bytes) const {
  require_host_buffer(*this, host, host_bytes);
  const Stream stream = Stream::current(device());
  stream.state().refuse_while_capturing("read to the host");
  stream.state().download(contiguous(), host);
}

void Tensor::write(const void* host, size_t host_bytes) const {
  require_host_buffer(*this, host, host_bytes);
  require(!is_read_only(), "cannot write to a read-only tensor");
  if (is_contiguous()) return Stream::current(device()).state().upload(*this, host);
  copy(from_host(host, shape_, dtype_, device()), {.out = *this});
}

}  // namespace frit
