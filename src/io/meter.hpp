#pragma once

#include <chrono>
#include <string>

#include "io/file.hpp"

namespace frit::io {

/// Counts the bytes of a long task, and reports them often enough for it to be cancelled promptly.
class Meter {
 public:
  /// Work is split into pieces no larger than this.
  static constexpr size_t kPieceBytes = 16 << 20;

  Meter(const Progress& progress, std::string task, int64_t total)
      : progress_(progress), task_(std::move(task)), total_(total) {}

  void advance(size_t bytes) {
    // A report to Python waits for its interpreter's lock.
    constexpr std::chrono::milliseconds kInterval{50};
    done_ += static_cast<int64_t>(bytes);
    if (!progress_ || Clock::now() < due_) return;
    report(progress_, task_, std::min(done_, total_), total_);
    due_ = Clock::now() + kInterval;
  }

  /// Calls `work` with each piece of `bytes`, and counts it.
  void each_piece(std::string_view bytes, const auto& work) {
    for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      const std::string_view piece = bytes.substr(at, kPieceBytes);
      work(piece);
      advance(piece.size());
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Progress& progress_;
  std::string task_;
  int64_t total_;
  int64_t done_ = 0;
  Clock::time_point due_{};
};

}  // namespace frit::io
