#pragma once

#include <array>

#include "server/http/message.hpp"
#include "server/served_models.hpp"

namespace frit::server {

struct Histogram {
  static constexpr std::array kBounds{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0};

  void add(double value);

  /// How many values were at most each bound.
  std::array<int64_t, kBounds.size()> buckets{};
  int64_t count = 0;
  double sum = 0;
};

/// Only the thread that serves the sockets touches these.
struct Metrics {
  /// With the engines' own counts, in Prometheus's text format.
  Piece report(const ServedModels& models) const;

  int64_t open_requests = 0;
  /// By path and status.
  std::map<std::pair<std::string, int>, int64_t> responses;
  Histogram first_token_seconds;
  Histogram request_seconds;
};

}  // namespace frit::server
