// Raising errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include "frit/dtype.hpp"
#include "frit/error.hpp"
#include "frit/shape.hpp"

template <class T>
requires std::is_same_v<T, frit::DType> || std::is_same_v<T, frit::Shape>
struct fmt::formatter<T> {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(frit::DType dtype, fmt::format_context& to) { return fmt::format_to(to.out(), "{}", name(dtype)); }
  static auto format(const frit::Shape& shape, fmt::format_context& to) {
    return fmt::format_to(to.out(), "{}", shape.str());
  }
};

namespace frit {

[[noreturn]] FRIT_API void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_formatted(kind, format, fmt::make_format_args(arguments...));
}

/// A value error unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) throw_formatted(ErrorKind::value, format, fmt::make_format_args(arguments...));
}

/// Runs `body`, and starts the message of any error from it with `subject`: an operator or a file.
template <class Body>
auto with_subject(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", subject, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::memory, "{}: out of host memory", subject);
  }
}

}  // namespace frit
