// How long a context is, and how many pages its cache may have.
#pragma once

#include "llm/engine/kv_cache.hpp"

namespace frit::llm {

/// The usual most tokens in a step, which bounds its activations.
inline constexpr int64_t kStepTokens = 512;

struct CacheOptions {
  std::optional<int64_t> context{};
  std::optional<DType> dtype{};
  std::optional<int64_t> bytes{};
  /// If given, the cache has room for just this many whole contexts.
  std::optional<int64_t> sequences{};
  /// It grows to keep finished sequences, and not only for those that run.
  bool keeps_prefixes = false;
  /// The most tokens of one sequence in a pass.
  int64_t step_tokens = kStepTokens;
};

struct CacheSize {
  struct Pages {
    int64_t bytes_each = 0;
    /// What one sequence needs.
    int64_t least = 0;
    /// The other kinds leave room for so many, as they never give back what they have taken.
    int64_t reserved = 0;
    int64_t first = 0;
    /// Up to this many, it grows before it gives up a prefix or a snapshot.
    int64_t kept = 0;
    int64_t most = 0;
  };

  /// All ranks get the same.
  static CacheSize choose(const ModelState& model, const KvCache& cache, const CacheOptions& options);

  int64_t context;
  /// For all kinds together.
  int64_t bytes;
  ByKind<Pages> pages;
};

/// The bytes that a cache leaves to activations, of those that are free.
int64_t activation_room(Device device);

}  // namespace frit::llm
