#pragma once

#include <atomic>
#include <mutex>

#include "core/ranks/transport.hpp"
#include "frit/group.hpp"

namespace frit {

/// Some of the processes of a transport. Deriving a group makes no new communicator, which could block for ever.
struct GroupState {
  struct Member {
    /// Its numbers in `carrier` and in `direct`.
    int address = 0;
    int direct_address = 0;
    uint64_t host = 0;
  };

  /// The transport that reaches the device's memory, or null.
  Transport* direct_to(Device device) const { return direct && direct->reaches(device) ? direct.get() : nullptr; }
  void require_usable() const;
  /// Messages may be left over, which a later operator would take for its own.
  void give_up(std::string_view reason) noexcept;
  /// How many groups of just these ranks have been made from this one, which only they can know.
  uint64_t count_subgroup(const std::vector<int>& ranks);

  /// For host memory. It is null for a process alone.
  std::shared_ptr<Transport> carrier;
  std::shared_ptr<Transport> direct;
  std::vector<Member> members{1};
  int rank = 0;
  uint64_t channel = 0;
  std::atomic<uint64_t> derived_groups = 0;
  std::atomic<double> timeout = 0;

 private:
  std::mutex subgroups_mutex_;
  std::map<std::vector<int>, uint64_t> subgroups_;
  std::atomic<bool> has_failed_ = false;
  std::once_flag failed_once_;
  std::array<char, 256> failure_{};
};

/// Part `index` of `count` things that are dealt into `parts`, as `Group::share` deals them.
constexpr Share share_of(int64_t count, int64_t parts, int64_t index) {
  const auto start = [&](int64_t part) { return part * (count / parts) + std::min(part, count % parts); };
  return {start(index), start(index + 1)};
}

/// FNV-1a, which every build computes alike.
constexpr uint64_t fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

void require_timeout(double seconds);

}  // namespace frit
