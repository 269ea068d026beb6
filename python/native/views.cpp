// Views, and indexing.
#include "frit/schema.hpp"
#include "operands.hpp"

namespace frit::python {
namespace {

nb::tuple keys_of(nb::handle key) {
  return nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
}

/// Whether a key has a tensor, an array or a list in it. With `reads_integers`, one of rank 0 counts as the
/// integer that it holds.
bool gathers(const nb::tuple& keys, bool reads_integers = false) {
  return std::any_of(keys.begin(), keys.end(), [=](nb::handle each) {
    if (!nb::isinstance<nb::bool_>(each) && !nb::hasattr(each, "__len__")) return false;
    const bool is_one_integer = nb::getattr(each, "ndim", nb::none()).equal(nb::int_(0)) &&
                                nb::str(each.attr("dtype").attr("name")).attr("__contains__")("int").is(Py_True);
    return !(reads_integers && is_one_integer);
  });
}

/// NumPy's basic indexing: integers, slices, None and one ellipsis.
Tensor index(Tensor view, const nb::tuple& keys) {
  int unindexed = view.rank();
  for (const nb::handle each : keys) unindexed -= each.is_none() || each.is(nb::ellipsis()) ? 0 : 1;
  if (unindexed < 0) throw nb::index_error(("too many indices for shape " + view.shape().str()).c_str());
  int axis = 0;
  for (const nb::handle each : keys) {
    int64_t position = 0;
    if (each.is_none()) {
      view = view.expand_dims(axis++);
    } else if (each.is(nb::ellipsis())) {
      if (unindexed < 0) throw nb::index_error("an index may have only one ellipsis");
      axis += std::exchange(unindexed, -1);
    } else if (nb::isinstance<nb::slice>(each)) {
      const auto [start, stop, step, length] = nb::borrow<nb::slice>(each).compute(view.size(axis));
      view = length == 0 ? view.slice(axis, 0, 0) : view.slice(axis, start, stop, step);
      ++axis;
    } else if (PyIndex_Check(each.ptr()) == 0) {
      throw nb::type_error("a tensor is indexed by integers, slices, None, ..., and integer or boolean arrays");
    } else if (!nb::try_cast(each, position) || position < -view.size(axis) || position >= view.size(axis)) {
      throw nb::index_error(
          nb::str("index {} is out of range for an axis of {}").format(each, view.size(axis)).c_str());
    } else {
      view = view.select(axis, position);
    }
  }
  return view;
}

Tensor get_item(Self x, nb::handle key) {
  const nb::tuple keys = keys_of(key);
  return gathers(keys) ? nb::cast<Tensor>(python_function("frit._indexing", "gather")(x.h, keys)) : index(*x.p, keys);
}

void set_item(Self x, nb::handle key, nb::handle value) {
  const nb::tuple keys = keys_of(key);
  if (gathers(keys, true)) return void(python_function("frit._indexing", "scatter")(x.h, keys, value));
  const Tensor target = index(*x.p, keys);
  const Tensor source = is_sequence(value) ? nb::cast<Tensor>(python_function("frit", "asarray")(
                                                 value, "dtype"_a = target.dtype(), "device"_a = target.device()))
                                           : to_operand(value, nb::make_tuple(x.h), true);
  if (!source)
    throw nb::type_error(nb::str("cannot assign a {} to a tensor").format(nb::type_name(value.type())).c_str());
  const ReleasedGil released;
  Call("assign").set("target", target).set("value", source).run();
}

int64_t length(const Tensor& x) {
  if (x.rank() == 0) throw nb::type_error("a tensor of rank 0 has no length");
  return x.size(0);
}

Tensor reshape(const Tensor& x, const Ints& shape, std::optional<bool> copy) {
  if (!copy) return x.reshape(to_shape(shape));
  if (*copy) {
    Call call("copy");
    call.set("x", x).run();
    return call.tensor("y").reshape(to_shape(shape));
  }
  Tensor view = x.try_reshape(to_shape(shape));
  if (!view) throw Error(ErrorKind::value, "cannot reshape this view to " + to_shape(shape).str() + " without a copy");
  return view;
}

/// The array API standard asks for an IndexError. NumPy's AxisError is that, and a ValueError as for any other axis.
Tensor expand_dims(const Tensor& x, int axis) {
  if (axis >= -x.rank() - 1 && axis <= x.rank()) return x.expand_dims(axis);
  const nb::object kind = nb::module_::import_("numpy.exceptions").attr("AxisError");
  PyErr_SetObject(kind.ptr(), nb::str("cannot add axis {} to shape {}").format(axis, x.shape().str()).ptr());
  throw nb::python_error();
}

Tensor reversed_axes(const Tensor& x) {
  Shape axes;
  for (int axis = 0; axis < x.rank(); ++axis) axes.insert(0, axis);
  return x.permute_dims(axes);
}

void bind_view_functions(nb::module_& module) {
  const auto with_ints = [](auto method) {
    return [method](const Tensor& x, const Ints& ints) { return (x.*method)(to_shape(ints)); };
  };
  const auto flip = [](const Tensor& x, const std::optional<Ints>& axis) {
    return x.flip(axis ? std::optional(to_shape(*axis)) : std::nullopt);
  };
  module.def("reshape", reshape, "x"_a, "shape"_a, nb::kw_only(), "copy"_a = nb::none(), WithoutGil(),
             "The same elements in another shape, of which one extent may be -1.\n\n"
             "It is a view where the strides allow it, unless `copy` forces or forbids a copy.");
  module.def("permute_dims", with_ints(&Tensor::permute_dims), "x"_a, "axes"_a,
             "A view with its axes in another order.");
  module.def("broadcast_to", with_ints(&Tensor::broadcast_to), "x"_a, "shape"_a, "A view that repeats `x`.");
  module.def("squeeze", with_ints(&Tensor::squeeze), "x"_a, "axis"_a, "A view without some axes of extent 1.");
  module.def("expand_dims", expand_dims, "x"_a, "axis"_a = 0, "A view with a new axis of extent 1.");
  module.def("matrix_transpose", &Tensor::matrix_transpose, "x"_a, "A view with the last two axes swapped.");
  module.def("flip", flip, "x"_a, "axis"_a = nb::none(), "A view that runs backwards along `axis`, or along all.");
}

}  // namespace

void bind_views(nb::module_& module, TensorClass& tensor) {
  const auto iterate = [](Self x) {
    return nb::module_::import_("builtins")
        .attr("map")(x.h.attr("__getitem__"), nb::handle(reinterpret_cast<PyObject*>(&PyRange_Type))(length(*x.p)));
  };
  const auto reshape_to = [](const Tensor& x, const nb::args& extents) {
    Ints shape;
    if (!nb::try_cast(extents.size() == 1 ? extents[0] : nb::handle(extents), shape))
      throw nb::type_error("a shape is integers");
    const ReleasedGil released;
    return x.reshape(to_shape(shape));
  };
  tensor.def("__getitem__", get_item, "key"_a.none())
      .def("__setitem__", set_item, "key"_a.none(), "value"_a.none())
      .def("__len__", length)
      .def("__iter__", iterate, nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("reshape", reshape_to, "`frit.reshape`, with the shape as one argument or several.")
      .def_prop_ro("T", reversed_axes, "A view with the axes in reverse order.")
      .def_prop_ro("mT", &Tensor::matrix_transpose, "A view with the last two axes swapped.");
  bind_view_functions(module);
}

}  // namespace frit::python
