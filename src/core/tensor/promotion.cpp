// Which dtype operands meet in.
#include "core/tensor/promotion.hpp"

#include "core/fail.hpp"
#include "core/tensor/storage.hpp"

namespace frit {
namespace {

/// Booleans, then integers, then floats.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType wider(DType a, DType b) { return info(a).bytes >= info(b).bytes ? a : b; }

}  // namespace

DType result_type(DType a, DType b) {
  // From here on `b` is of the later kind, in the order of `DTypeKind`, or else at least as wide.
  if (std::pair(info(a).kind, info(a).bytes) > std::pair(info(b).kind, info(b).bytes)) std::swap(a, b);
  if (is_block(b)) fail(ErrorKind::type, "{} is a block format, which has no arithmetic: dequantize it first", b);
  if (a == b || a == DType::boolean) return b;
  if (is_float(a)) return info(a).bytes == info(b).bytes ? DType::f32 : b;
  if (!is_float(b) && is_unsigned(a) == is_unsigned(b)) return b;
  // `b` is of another kind, and holds every value of `a` only if it is wider.
  const int bytes = info(a).bytes;
  if (is_float(b)) return wider(b, bytes == 1 ? DType::f16 : bytes == 2 ? DType::f32 : DType::f64);
  return wider(bytes == 1 ? DType::i16 : bytes == 2 ? DType::i32 : bytes == 4 ? DType::i64 : DType::f64, b);
}

void CommonType::add(const Tensor& operand) {
  if (const Scalar* number = TensorAccess::number(operand)) {
    if (kind_of(number->dtype()) > kind_of(of_numbers_)) of_numbers_ = number->dtype();
  } else if (operand) {
    of_tensors_ = result_type(of_tensors_.value_or(DType::boolean), operand.dtype());
  }
}

DType CommonType::dtype() const {
  if (!of_tensors_) return of_numbers_;
  if (kind_of(of_numbers_) <= kind_of(*of_tensors_)) return *of_tensors_;
  return is_float(of_numbers_) ? DType::f64 : of_numbers_;
}

DType result_type(std::span<const Tensor> operands) {
  CommonType common;
  for (const Tensor& operand : operands) common.add(operand);
  return common.dtype();
}

void require_fit(Scalar number, DType dtype) {
  if (number.fits(dtype)) return;
  const std::string value = number.is_real()               ? fmt::format("{}", number.real())
                            : number.dtype() == DType::u64 ? std::to_string(static_cast<uint64_t>(number.integer()))
                                                           : std::to_string(number.integer());
  fail(ErrorKind::value, "the number {} does not fit {}", value, dtype);
}

}  // namespace frit
