#include "frit/dtype.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit {

DType parse_dtype(std::string_view text) {
  const std::string wanted = lower_case(text);
  DTypeSet known;
  for (const DTypeInfo& each : kDTypes) {
    if (each.name == wanted) return each.dtype;
    known = known | DTypeSet{each.dtype};
  }
  fail(ErrorKind::value, "unknown dtype '{}', expected {}", text, known.str());
}

std::string DTypeSet::str() const {
  std::string text;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (!contains(static_cast<DType>(i))) continue;
    const bool last = bits_ >> i == 1;
    if (!text.empty()) text += last ? " or " : ", ";
    text += kDTypes[i].name;
  }
  return text;
}

}  // namespace frit
