#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace frit::cli {

inline constexpr std::string_view kOpenThink = "<think>";
inline constexpr std::string_view kCloseThink = "</think>";

/// Whether an answer to this prompt starts as reasoning.
bool opens_reasoning(std::string_view prompt);

/// Tells an answer's reasoning from the rest, as its pieces arrive. A tag may be spread over several pieces.
class ReasoningSplitter {
 public:
  enum class Part : uint8_t { content, reasoning, tag };
  using OnPart = std::function<void(std::string_view text, Part part)>;

  ReasoningSplitter(bool is_reasoning, OnPart on_part) : is_reasoning_(is_reasoning), on_part_(std::move(on_part)) {}

  void push(std::string_view piece);
  /// Passes on what looked like the start of a tag.
  void finish() { release(held_.size()); }

 private:
  void release(size_t size);

  bool is_reasoning_;
  OnPart on_part_;
  std::string held_;
};

}  // namespace frit::cli
