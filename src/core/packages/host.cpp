#include "core/packages/host.hpp"

#include "core/dispatch/fields.hpp"
#include "frit/group.h"

namespace frit {
namespace {

using c::guarded;

Tensor& tensor_called(const frit_check& check, const char* name) {
  const Field& field = find_field(check.schema, name);
  require(field.is_tensor(), "{} is not a tensor", name);
  return tensor_at(field, check.arguments);
}

frit_status check_shape(frit_check* check, const char* name, frit_ints shape, const char* reason) {
  return guarded([&] { check->check.shape(tensor_called(*check, name), c::from_c(shape), reason); });
}

frit_status check_rank(frit_check* check, const char* name, int least, int most, const char* axes) {
  return guarded([&] {
    const Tensor& tensor = tensor_called(*check, name);
    check->check.rank(tensor, std::max(least, std::min(tensor.rank(), most)), axes);
  });
}

frit_status state_output(frit_check* check, const char* name, frit_ints shape, frit_dtype dtype, frit_tensor** output) {
  return c::made(output, "output", [&] {
    const Field& field = find_field(check->schema, name);
    require(field.kind == FieldKind::output, "{} is not an output", name);
    Tensor& tensor = tensor_called(*check, name);
    if (dtype == FRIT_DTYPE_DEFAULT) {
      check->check.output(tensor, c::from_c(shape));
    } else {
      check->check.output(tensor, c::from_c(shape), c::dtype_from_c(dtype));
    }
    check->stated.push_back(&field);
    return tensor;
  });
}

frit_status set_attribute(frit_check* check, const frit_argument* attribute) {
  return guarded([&] {
    const Field& field = find_field(check->schema, attribute->name);
    require(field.kind > FieldKind::inputs, "{} is not an attribute", field.name);
    set_field(field, check->arguments, *attribute);
  });
}

/// The first of the call's fields, written or only read, that `tensor` overlaps. Temporaries have no address yet.
const Field* field_overlapping(const frit_builder& builder, const Tensor& tensor, bool is_written) {
  if (tensor.data() == nullptr) return nullptr;
  for (const Field& field : builder.schema.fields) {
    if (is_written != (field.kind == FieldKind::output || field.kind == FieldKind::updated)) continue;
    for (const Tensor& own : tensors_of(field, builder.arguments)) {
      if (own.data() != nullptr && may_overlap(own, tensor)) return &field;
    }
  }
  return nullptr;
}

void check_use(const frit_builder& builder, const Schema& schema, const Field& field, const Tensor& tensor) {
  const bool is_written = field.kind == FieldKind::output || field.kind == FieldKind::updated;
  const bool takes_number = !is_written && (field.takes_number || schema.name == "astype");
  require(!tensor.as_number() || takes_number, "{}: {} cannot be a number", schema.name, field.name);
  if (!is_written || field_overlapping(builder, tensor, true) != nullptr) return;
  if (const Field* input = field_overlapping(builder, tensor, false)) {
    fail(ErrorKind::runtime, "it writes to {}, which its declaration does not list in `updates`", input->name);
  }
}

frit_status record(frit_builder* builder, const char* name, const frit_argument* given, size_t count,
                   frit_tensor** outputs, size_t output_count) {
  return guarded([&] {
    const Schema& schema = find_operator(name);
    check_output_count(schema, outputs, output_count);
    const std::shared_ptr<void> arguments = arguments_from_c(schema, {given, count});
    for (const Field& field : schema.fields) {
      for (const Tensor& tensor : tensors_of(field, arguments.get())) check_use(*builder, schema, field, tensor);
    }
    builder->plan.record(schema, arguments.get());
    give_outputs(schema, arguments.get(), outputs, output_count);
  });
}

frit_status temporary(frit_builder* builder, frit_ints shape, frit_dtype dtype, frit_tensor** tensor) {
  return c::made(tensor, "tensor", [&] { return builder->plan.temporary(c::from_c(shape), c::dtype_from_c(dtype)); });
}

frit_status open_scope(frit_builder* builder) {
  return guarded([&] { builder->scopes.emplace_back(builder->plan); });
}

void close_scope(frit_builder* builder) {
  if (!builder->scopes.empty()) builder->scopes.pop_back();
}

frit_status launch(frit_builder* builder, frit_status (*step)(void*, const frit_run*), void* state,
                   void (*destroy)(void*)) {
  return guarded([&] {
    builder->plan.launch([step, owned = std::shared_ptr<void>(state, destroy)](const Run& run) {
      const frit_run context{run};
      rethrow(step(owned.get(), &context));
    });
  });
}

void* address(const frit_run* context, const frit_tensor* tensor) {
  return tensor != nullptr ? context->run.data(tensor->tensor) : nullptr;
}

frit_status run_tasks(const frit_run* context, int64_t count, void (*task)(void*, int64_t), void* state) {
  return guarded([&] { context->run.queue.run_tasks(count, task, state); });
}

frit_status cuda_stream(const frit_run* context, void** stream) {
  return guarded([&] { *stream = context->run.queue.launch_stream(); });
}

frit_status dispatch(const frit_run* context, const frit_dispatch* given) {
  return guarded([&] {
    const auto extents = [&](frit_tensors tensors) {
      std::vector<Extent> found;
      for (const Tensor& tensor : c::from_c(tensors)) found.push_back(extent_at(tensor, context->run.data(tensor)));
      return found;
    };
    if (given->groups <= 0) return;
    context->run.queue.dispatch({{given->code, given->words},
                                 {static_cast<const std::byte*>(given->arguments), given->bytes},
                                 given->groups,
                                 extents(given->reads),
                                 extents(given->writes)});
  });
}

}  // namespace

const frit_host& package_host() {
  static constexpr frit_host kHost{.last_error = frit_last_error,
                                   .fail = c::record,
                                   .tensor_number = frit_tensor_number,
                                   .tensor_share = frit_tensor_share,
                                   .tensor_slice = frit_tensor_slice,
                                   .tensor_permute_dims = frit_tensor_permute_dims,
                                   .tensor_broadcast_to = frit_tensor_broadcast_to,
                                   .tensor_reshape = frit_tensor_reshape,
                                   .tensor_shape = frit_tensor_shape,
                                   .tensor_byte_strides = frit_tensor_byte_strides,
                                   .tensor_dtype = frit_tensor_dtype,
                                   .tensor_destroy = frit_tensor_destroy,
                                   .check_shape = check_shape,
                                   .check_rank = check_rank,
                                   .state_output = state_output,
                                   .set_attribute = set_attribute,
                                   .record = record,
                                   .temporary = temporary,
                                   .open_scope = open_scope,
                                   .close_scope = close_scope,
                                   .launch = launch,
                                   .address = address,
                                   .run_tasks = run_tasks,
                                   .cuda_stream = cuda_stream,
                                   .dispatch = dispatch,
                                   .group_rank = frit_group_rank,
                                   .group_size = frit_group_size};
  return kHost;
}

void rethrow(frit_status status) {
  if (status != FRIT_OK) throw Error(static_cast<ErrorKind>(status), frit_last_error());
}

}  // namespace frit
