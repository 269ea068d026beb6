// The C functions of operators.h.
#include "core/dispatch/fields.hpp"
#include "frit/packages.hpp"

using namespace frit;
using namespace frit::c;

namespace {

/// Calls `action(schema, arguments)`, and gives the outputs.
frit_status call_by_name(const char* name, const frit_argument* given, size_t count, frit_tensor** outputs,
                         size_t output_count, const auto& action) {
  return guarded([&] {
    if (outputs != nullptr) std::fill_n(outputs, output_count, nullptr);
    const Schema& schema = find_operator(text_of(name, "name"));
    check_output_count(schema, outputs, output_count);
    const std::shared_ptr<void> arguments = arguments_from_c(schema, span_of(given, count, "arguments"));
    action(schema, arguments.get());
    give_outputs(schema, arguments.get(), outputs, output_count);
  });
}

}  // namespace

frit_status frit_operator_count(size_t* count) {
  return guarded([&] { required(count, "count") = operators().size(); });
}

frit_status frit_operator_at(size_t index, const char** name) {
  return made(name, "name", [&] {
    require(index < operators().size(), "index is {}, but there are {} operators", index, operators().size());
    return operators()[index]->name.data();
  });
}

frit_status frit_describe_operators(const char* vendor, char** json) {
  return made(json, "json", [&] { return to_c(describe_operators(vendor != nullptr ? vendor : "")); });
}

frit_status frit_operator_infer(const char* name, const frit_argument* arguments, size_t count, frit_tensor** outputs,
                                size_t output_count) {
  return call_by_name(name, arguments, count, outputs, output_count, infer_call);
}

frit_status frit_operator_plan(const char* name, const frit_argument* arguments, size_t count, size_t* workspace_bytes,
                               frit_plan** plan) {
  if (plan != nullptr) *plan = nullptr;
  return call_by_name(name, arguments, count, nullptr, 0, [&](const Schema& schema, void* values) {
    required(workspace_bytes, "workspace_bytes") = 0;
    frit_plan*& result = required(plan, "plan");
    result = new frit_plan{plan_call(schema, values)};
    *workspace_bytes = result->plan.workspace_bytes();
  });
}

frit_status frit_operator_run(const char* name, const frit_argument* arguments, size_t count, frit_stream* stream,
                              frit_tensor** outputs, size_t output_count) {
  return call_by_name(name, arguments, count, outputs, output_count, [&](const Schema& schema, void* values) {
    for (const Field& field : schema.fields) {
      if (field.kind != FieldKind::device || stream == nullptr) continue;
      auto& named = *static_cast<std::optional<Device>*>(field.locate(values));
      named = named.value_or(stream->stream.device());
    }
    const Device device = device_of_call(schema, values);
    const StreamScope scope(with_subject(schema.name, [&] { return stream_from_c(stream, device); }));
    run_call(schema, values);
  });
}

frit_status frit_load_packages(const char* path) {
  return guarded([&] { load_packages(text_of(path, "path")); });
}

frit_status frit_refuse_null(const char* name, const char* output, frit_plan** plan) {
  if (plan != nullptr) *plan = nullptr;
  return guarded(
      [&] { fail(ErrorKind::value, "{}: output {} is NULL", text_of(name, "name"), text_of(output, "output")); });
}
