// Moving a tensor's bytes between a file and a device: through the file's own pages where the driver accepts them.
#pragma once

#include "frit/tensor.hpp"
#include "io/file.hpp"
#include "io/meter.hpp"

namespace frit::io {

/// A contiguous CPU tensor on `device`. With `shared` it is the same memory, if the device can reach that.
Tensor to_device(const Tensor& host, Device device, bool shared);

/// As an unshared `to_device`, for a view of a mapped file, whose pages may have to come from a slow disk.
Tensor read_to_device(const Tensor& mapped, Device device, Meter& meter);

/// The tensor as contiguous CPU memory that is ready to be read: itself, if it is that already.
Tensor on_host(const Tensor& tensor);
inline std::string_view bytes_of(const Tensor& host) { return {static_cast<const char*>(host.data()), host.bytes()}; }

/// Adds the elements, in row-major order, to the end of the file.
void append(const NewFile& file, const Tensor& tensor, Meter& meter);

}  // namespace frit::io
