// What a kernel's step works with.
#pragma once

#include <atomic>
#include <cstring>
#include <span>

#include "frit/extension/tensor.hpp"

struct CUstream_st;

namespace frit::extension {

/// A shader's argument that is the address of a tensor. frit orders the dispatch by what it reads and writes.
struct Access {
  const Tensor& tensor;
  bool is_written;
};
inline Access reads(const Tensor& tensor) { return {tensor, false}; }
inline Access writes(const Tensor& tensor) { return {tensor, true}; }

class Run {
 public:
  explicit Run(const frit_run* run) : run_(run) {}

  /// The tensor's address on its device; null for an absent one.
  template <class T = std::byte>
  T* data(const Tensor& tensor) const {
    return static_cast<T*>(bridge::host->address(run_, tensor.handle()));
  }

  /// On the CPU: calls `body(task)` once for each task, on frit's threads. The first exception is passed on.
  template <class Body>
  void parallel_for(int64_t tasks, const Body& body) const {
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
    auto guarded = [&](int64_t task) {
      try {
        body(task);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    };
    const auto call = [](void* state, int64_t task) { (*static_cast<decltype(guarded)*>(state))(task); };
    bridge::rethrow(bridge::host->run_tasks(run_, tasks, call, &guarded));
    if (failure) std::rethrow_exception(failure);
  }

  /// On CUDA: the `cudaStream_t` to launch on. Its device is current.
  CUstream_st* stream() const {
    void* stream = nullptr;
    bridge::rethrow(bridge::host->cuda_stream(run_, &stream));
    return static_cast<CUstream_st*>(stream);
  }

  /// On Vulkan: at least `groups` workgroups of a shader, in rows. `values` fill its uniform block at binding 0, which
  /// has the scalar layout. Each is `reads(x)`, `writes(y)`, or a number of 4 or 8 bytes.
  template <class... Values>
  void dispatch(std::span<const uint32_t> shader, int64_t groups, const Values&... values) const {
    Block block;
    (append(block, values), ...);
    const frit_dispatch work{shader.data(),
                             shader.size(),
                             groups,
                             block.bytes.data(),
                             block.bytes.size(),
                             {block.reads.data(), block.reads.size()},
                             {block.writes.data(), block.writes.size()}};
    bridge::rethrow(bridge::host->dispatch(run_, &work));
  }

 private:
  struct Block {
    std::vector<std::byte> bytes;
    std::vector<const frit_tensor*> reads;
    std::vector<const frit_tensor*> writes;
  };

  template <class T>
  static void append(Block& block, const T& value) {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) % 4 == 0, "a shader takes numbers of 4 or 8 bytes");
    const size_t at = (block.bytes.size() + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    block.bytes.resize(at + sizeof(T));
    std::memcpy(&block.bytes[at], &value, sizeof(T));
  }
  void append(Block& block, const Access& access) const {
    if (access.tensor) (access.is_written ? block.writes : block.reads).push_back(access.tensor.handle());
    append(block, reinterpret_cast<uint64_t>(data(access.tensor)));
  }

  const frit_run* run_;
};

}  // namespace frit::extension
