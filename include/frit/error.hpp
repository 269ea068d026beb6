#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "frit/export.h"

namespace frit {

/// What went wrong. The numbers are those of `frit_status` in C.
enum class ErrorKind : uint8_t { value = 1, type, io, memory, runtime, cancelled };

/// Every failure that frit reports. The device stays usable afterwards.
class FRIT_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace frit
