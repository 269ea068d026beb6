#include "llm/text/jinja/sandbox.hpp"

#include <pthread.h>

namespace frit::llm::jinja {
namespace {

/// 0 if it is not known.
uintptr_t lowest_stack_address() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest);
}

}  // namespace

bool Sandbox::has_stack_left() {
  // Enough to release the deepest value or tree, and to throw.
  constexpr uintptr_t kReserve = 48 << 10;
  thread_local const uintptr_t lowest = lowest_stack_address();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - lowest > kReserve;
}

}  // namespace frit::llm::jinja
