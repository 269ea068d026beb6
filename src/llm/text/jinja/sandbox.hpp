// The limits on a template, which may come from anywhere: steps, memory and depth.
#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "core/fail.hpp"

namespace frit::llm::jinja {

/// This thread's values are charged to it while it lives, and none may outlive it.
class Sandbox {
 public:
  Sandbox(int64_t steps, int64_t bytes) : most_steps_(steps), most_bytes_(bytes) { current_ = this; }
  ~Sandbox() {
    kept_.clear();
    current_ = nullptr;
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  /// A step is about the work of evaluating one name.
  static void spend(size_t steps = 1) {
    current_->steps_ += static_cast<int64_t>(steps);
    require(current_->steps_ <= current_->most_steps_, "it takes more than the limit of {} steps",
            current_->most_steps_);
  }
  static void spend_on_bytes(size_t bytes) { spend(bytes / kBytesInStep); }

  static void take(size_t bytes) {
    require(bytes <= static_cast<size_t>(current_->most_bytes_ - current_->bytes_),
            "it needs more than the limit of {} MB", current_->most_bytes_ / 1'000'000);
    spend(1 + bytes / kBytesInStep);
    current_->bytes_ += static_cast<int64_t>(bytes);
  }
  static void give_back(size_t bytes) { current_->bytes_ -= static_cast<int64_t>(bytes); }

  /// Holds what can change, and so could come to refer to itself. Values point to it without owning it.
  template <class T>
  static T* keep(std::shared_ptr<T> object) {
    take(2 * sizeof object);
    current_->kept_.push_back(object);
    return object.get();
  }

  /// One level of any recursion.
  class Level {
   public:
    Level() {
      spend();
      require(current_->depth_ < kMostDepth, "it nests deeper than the limit of {}", kMostDepth);
      require(has_stack_left(), "it nests deeper than this thread's stack allows");
      ++current_->depth_;
    }
    ~Level() { --current_->depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
  };

 private:
  static bool has_stack_left();

  static constexpr size_t kBytesInStep = 32;
  static constexpr int kMostDepth = 600;
  static inline thread_local Sandbox* current_ = nullptr;

  int64_t most_steps_;
  int64_t most_bytes_;
  int64_t steps_ = 0;
  int64_t bytes_ = 0;
  int depth_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
};

/// An allocator that charges the sandbox.
template <class T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <class Other>
  Counted(Counted<Other> /*other*/) {}

  T* allocate(size_t count) {
    Sandbox::take(bytes_of(count));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* items, size_t count) {
    Sandbox::give_back(bytes_of(count));
    std::allocator<T>().deallocate(items, count);
  }
  bool operator==(const Counted&) const = default;

 private:
  /// With the heap's own header.
  static size_t bytes_of(size_t count) { return count * sizeof(std::array<T, 1>) + 2 * sizeof(size_t); }
};

template <class T>
using Vector = std::vector<T, Counted<T>>;

template <class T, class... Arguments>
std::shared_ptr<T> make(Arguments&&... arguments) {
  return std::allocate_shared<T>(Counted<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace frit::llm::jinja
