#include "core/packages/schema.hpp"

#include <charconv>

#include "core/dispatch/fields.hpp"
#include "core/packages/host.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

using c::text_of;

static_assert(FRIT_FIELD_GROUP == static_cast<int>(FieldKind::group));

DTypeSet dtypes_in(uint64_t bits) {
  DTypeSet dtypes;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if ((bits >> i & 1) != 0) dtypes = dtypes | DTypeSet{static_cast<DType>(i)};
  }
  return dtypes;
}

frit_argument parse_default(const Field& field) {
  const std::string_view text = field.usual;
  if (field.kind == FieldKind::choice) return frit_text_argument("", text.data());
  if (field.kind == FieldKind::dtype) return frit_dtype_argument("", static_cast<frit_dtype>(parse_dtype(text)));
  if (text == "true" || text == "false") return frit_int_argument("", text == "true" ? 1 : 0);
  int64_t integer = 0;
  double real = 0;
  if (std::from_chars(text.begin(), text.end(), integer).ptr == text.end()) return frit_int_argument("", integer);
  require(std::from_chars(text.begin(), text.end(), real).ptr == text.end(), "{} has the default '{}'", field.name,
          text);
  return frit_real_argument("", real);
}

/// A packed weight has a layout that only frit knows, and a number lies in no device's memory.
bool has_plain_tensors(const Schema& schema, const void* arguments) {
  return std::ranges::all_of(schema.fields, [&](const Field& field) {
    return std::ranges::none_of(tensors_of(field, arguments),
                                [](const Tensor& tensor) { return tensor.is_packed() || tensor.as_number(); });
  });
}

bool sets_later_field(const Schema& schema, const ArgumentsForC& given, int version) {
  if (std::ranges::all_of(schema.fields, [&](const Field& field) { return field.since <= version; })) return false;
  const std::shared_ptr<void> defaults = schema.make(schema, nullptr);
  const ArgumentsForC usual(schema, defaults.get());
  for (size_t i = 0; i < given.size(); ++i) {
    if (schema.fields[i].since > version && !frit_same_value(given.data() + i, usual.data() + i)) return true;
  }
  return false;
}

bool lacks_once_required_field(const Schema& schema, const ArgumentsForC& given, int version) {
  for (size_t i = 0; i < given.size(); ++i) {
    if (schema.fields[i].optional_since > version && given.data()[i].kind == FRIT_ARGUMENT_NONE) return true;
  }
  return false;
}

}  // namespace

PackageSchema::PackageSchema(const frit_package_operator& declared, const char* its_vendor)
    : Schema{.name = text_of(declared.name, "an operator's name"),
             .doc = text_of(declared.doc, "an operator's doc"),
             .principal = declared.principal,
             .make = make_values,
             .infer = call_rule,
             .decompose = declared.decompose != nullptr ? call_decomposition : nullptr,
             .family = text_of(declared.family, "an operator's family"),
             .c_api = text_of(declared.c_api, "an operator's c_api"),
             .vendor = its_vendor},
      declared_(declared) {
  constexpr size_t kMaxFields = 32;
  const size_t count = declared.field_count;
  require(count <= kMaxFields && static_cast<size_t>(principal) < count, "{} has {} fields", name, count);
  defaults_.reserve(count);
  for (const frit_package_field& field : c::span_of(declared.fields, count, "fields")) add_field(field);
  fields = fields_;
}

void PackageSchema::add_field(const frit_package_field& declared) {
  const std::string_view field_name = text_of(declared.name, "a field's name");
  require(declared.kind >= 0 && declared.kind <= FRIT_FIELD_GROUP, "{}: {} is of no known kind", name, field_name);
  require(declared.same_dtype_as < std::ssize(fields_) + (declared.kind == FRIT_FIELD_INPUTS ? 1 : 0),
          "{}: {} follows the dtype of no earlier field", name, field_name);
  Field& field = fields_.emplace_back(
      Field{.name = field_name,
            .kind = static_cast<FieldKind>(declared.kind),
            .optional = declared.optional,
            .offset = 0,
            .dtypes = dtypes_in(declared.dtypes),
            .same_dtype_as = declared.same_dtype_as,
            .may_alias = declared.may_alias,
            .choices = choices_.emplace_back(split(text_of(declared.choices, "a field's choices"), ' ')),
            .usual = text_of(declared.usual, "a field's usual"),
            .positional = declared.positional,
            .since = declared.since});
  field.offset = with_field_type(field, [&]<class T>(std::type_identity<T>) {
    const T& value = std::get<T>(defaults_.emplace_back(std::in_place_type<T>));
    return reinterpret_cast<const std::byte*>(&value) - reinterpret_cast<const std::byte*>(defaults_.data());
  });
  communicates = communicates || field.kind == FieldKind::group;
  if (!field.usual.empty()) set_field(field, defaults_.data(), parse_default(field));
}

std::shared_ptr<void> PackageSchema::make_values(const Schema& schema, const void* arguments) {
  const Value* first = arguments != nullptr ? static_cast<const Value*>(arguments) : of(schema).defaults_.data();
  const auto values = std::make_shared<std::vector<Value>>(first, first + schema.fields.size());
  return {values, values->data()};
}

void PackageSchema::call_rule(const Schema& schema, void* arguments, Check& check) {
  const auto rule = of(schema).declared_.infer;
  if (rule == nullptr) return check.broadcast_inputs(Check::Promotion::none);
  frit_check context{schema, arguments, check};
  const ArgumentsForC given(schema, arguments);
  rethrow(rule(&context, given.data(), given.size()));
  for (const Field& field : schema.fields) {
    if (field.kind != FieldKind::output || std::ranges::count(context.stated, &field) > 0) continue;
    fail(ErrorKind::runtime, "its shape rule does not state the output {}", field.name);
  }
}

void PackageSchema::call_decomposition(const Schema& schema, const void* arguments, PlanBuilder& plan) {
  frit_builder context{plan, schema, arguments};
  const ArgumentsForC given(schema, arguments);
  rethrow(of(schema).declared_.decompose(&context, given.data(), given.size()));
}

KernelEntry adopt_kernel(const Schema& schema, const frit_package_kernel& kernel) {
  return {dtypes_in(kernel.dtypes), [&schema, kernel](const void* arguments, PlanBuilder& plan) {
            const ArgumentsForC given(schema, arguments);
            const bool is_too_old = sets_later_field(schema, given, kernel.version) ||
                                    lacks_once_required_field(schema, given, kernel.version);
            if (is_too_old || !has_plain_tensors(schema, arguments)) return false;
            frit_builder context{plan, schema, arguments};
            bool planned = false;
            rethrow(kernel.plan(kernel.state, &context, given.data(), given.size(), &planned));
            return planned;
          }};
}

}  // namespace frit
