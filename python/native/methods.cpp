// The methods of tensors that are written in Python, in frit._methods.
#include "bindings.hpp"

namespace frit::python {
namespace {

/// `signature` is what follows `self` in the stub.
void bind_method(TensorClass& tensor, const char* name, const std::string& signature) {
  const auto call = [name](Self x, const nb::args& arguments, const nb::kwargs& options) {
    return python_function("frit._methods", name)(x.h, *arguments, **options);
  };
  tensor.def(name, call, nb::sig(("def " + std::string(name) + "(self" + signature).c_str()));
}

}  // namespace

void bind_methods(TensorClass& tensor) {
  const auto bind = [&](std::initializer_list<const char*> names, const std::string& signature) {
    for (const char* name : names) bind_method(tensor, name, signature);
  };
  const std::string axes = ", axis: int | collections.abc.Sequence[int] | None = None";
  const std::string axis = ", axis: int | None = None";
  const std::string keepdims = ", keepdims: bool = False) -> Tensor";
  const std::string dtype = std::string(", dtype: ") + kDTypeLike + " | None = None";
  bind({"sum", "prod"}, axes + ", *" + dtype + keepdims);
  bind({"mean", "min", "max", "any", "all"}, axes + ", *" + keepdims);
  bind({"var", "std"}, axes + ", *, ddof: float = 0, correction: float = 0" + keepdims);
  bind({"argmin", "argmax"}, axis + ", *" + keepdims);
  bind({"cumsum", "cumprod"}, axis + ", *" + dtype + ") -> Tensor");
  bind({"argsort"}, ", axis: int = -1, *, descending: bool = False) -> Tensor");
  bind({"nonzero"}, ") -> tuple[Tensor, ...]");
  bind({"clip"}, ", min: object = None, max: object = None) -> Tensor");
  bind({"copy", "round", "flatten", "ravel"}, ") -> Tensor");
  bind({"squeeze"}, axes + ") -> Tensor");
  bind({"transpose"}, ", *axes: int | collections.abc.Sequence[int]) -> Tensor");
  bind({"__array_namespace__"}, ", *, api_version: str | None = None) -> typing.Any");
  bind({"__array_function__"}, ", *arguments: typing.Any) -> typing.Any");
}

}  // namespace frit::python
