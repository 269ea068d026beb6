// How long a context is, and how many pages its cache may have.
#pragma once

#include "llm/engine/kv_cache.hpp"

namespace frit::llm {

struct CacheOptions {
  std::optional<int64_t> context{};
  std::optional<DType> dtype{};
  std::optional<int64_t> bytes{};
  /// If given, the cache has room for just this many whole contexts.
  std::optional<int64_t> sequences{};
  /// It grows to keep finished sequences, and not only for those that run.
  bool keeps_prefixes = false;
};

struct CacheSize {
  /// All ranks get the same.
  static CacheSize choose(const ModelState& model, int64_t page_bytes, const CacheOptions& options);

  int64_t context;
  int64_t first_pages;
  /// Up to this size, the cache grows before it gives up a prefix.
  int64_t kept_pages;
  int64_t most_pages;
};

/// The bytes that a cache leaves to activations, of those that are free.
int64_t activation_room(Device device);

}  // namespace frit::llm
