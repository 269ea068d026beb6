// Which dtype operands meet in.
#include "core/promotion.hpp"

#include "core/fail.hpp"
#include "frit/tensor.hpp"

namespace frit {
namespace {

/// Booleans, then integers, then floats.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType wider(DType a, DType b) { return info(a).bytes >= info(b).bytes ? a : b; }

}  // namespace

DType result_type(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (is_block(b)) fail(ErrorKind::type, "{} is a block format, which has no arithmetic: dequantize it first", b);
  if (a == b || a == DType::boolean) return b;
  if (is_float(a)) return b == DType::bf16 ? DType::f32 : b;
  if (!is_float(b) && is_unsigned(a) == is_unsigned(b)) return b;
  // `b` is of another kind, and holds every value of `a` only if it is wider.
  const int bytes = info(a).bytes;
  if (is_float(b)) return bytes == 1 ? b : wider(b, bytes == 2 ? DType::f32 : DType::f64);
  return wider(bytes == 1 ? DType::i16 : bytes == 2 ? DType::i32 : bytes == 4 ? DType::i64 : DType::f64, b);
}

DType result_type(std::span<const Tensor> operands) {
  std::optional<DType> of_tensors;
  DType of_numbers = DType::boolean;
  for (const Tensor& operand : operands) {
    if (const std::optional<Scalar> number = operand.as_number()) {
      if (kind_of(number->dtype()) > kind_of(of_numbers)) of_numbers = number->dtype();
    } else if (operand) {
      of_tensors = result_type(of_tensors.value_or(DType::boolean), operand.dtype());
    }
  }
  if (!of_tensors) return of_numbers;
  if (kind_of(of_numbers) <= kind_of(*of_tensors)) return *of_tensors;
  return is_float(of_numbers) ? DType::f64 : of_numbers;
}

void require_fit(Scalar number, DType dtype) {
  if (number.fits(dtype)) return;
  const std::string value = number.is_real()               ? fmt::format("{}", number.real())
                            : number.dtype() == DType::u64 ? std::to_string(static_cast<uint64_t>(number.integer()))
                                                           : std::to_string(number.integer());
  fail(ErrorKind::value, "the number {} does not fit {}", value, dtype);
}

}  // namespace frit
