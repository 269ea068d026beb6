// The operators as JSON. It is written by hand so that the core needs no JSON library.
#include "core/dispatch/fields.hpp"
#include "core/dispatch/plan_builder.hpp"
#include "core/dispatch/registry.hpp"
#include "core/text.hpp"
#include "frit/packages.hpp"

namespace frit {
namespace {

using Items = std::vector<std::string>;
using KernelsByBackend = std::map<std::string, const KernelTable*>;

std::string string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    json += static_cast<unsigned char>(c) < ' ' ? fmt::format("\\u{:04x}", c) : std::string(1, c);
  }
  return json + '"';
}

std::string joined(const Items& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : separator).append(item);
  return text;
}

std::string strings(std::span<const std::string_view> texts) {
  Items items;
  std::ranges::transform(texts, std::back_inserter(items), string);
  return "[" + joined(items) + "]";
}

std::string dtype_list(DTypeSet dtypes) {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (dtypes.contains(static_cast<DType>(i))) names.push_back(kDTypes[i].name);
  }
  return strings(names);
}

std::string describe_field(const Schema& schema, const Field& field) {
  const std::string head =
      fmt::format(R"("name": "{}", "type": "{}", "optional": {}, "positional": {}, "since": {})", field.name,
                  kind_name(field.kind), field.optional, field.positional, field.since);
  if (field.kind > FieldKind::inputs) {
    const bool is_text = field.kind == FieldKind::choice || field.kind == FieldKind::dtype;
    const std::string usual = field.usual.empty() ? "null" : is_text ? string(field.usual) : std::string(field.usual);
    return fmt::format(R"({{{}, "default": {}, "choices": {}}})", head, usual, strings(field.choices));
  }
  std::vector<std::string_view> aliases;
  for (size_t i = 0; i < schema.fields.size(); ++i) {
    if ((field.may_alias >> i & 1) != 0) aliases.push_back(schema.fields[i].name);
  }
  return fmt::format(R"({{{}, "dtypes": {}, "same_dtype_as": {}, "takes_number": {}, "updated": {}, "may_alias": {}}})",
                     head, dtype_list(field.dtypes),
                     field.same_dtype_as < 0 ? "null" : string(schema.fields[field.same_dtype_as].name),
                     field.takes_number, field.kind == FieldKind::updated, strings(aliases));
}

std::string describe_support(const Schema& schema, const KernelsByBackend& backends) {
  Items by_backend;
  for (const auto& [backend, kernels] : backends) {
    std::array<DTypeSet, 3> ways;
    for (size_t i = 0; i < kDTypes.size(); ++i) {
      const auto dtype = static_cast<DType>(i);
      DTypeSet& way = ways[static_cast<size_t>(support(schema, backend, *kernels, dtype))];
      if (schema.fields[schema.principal].dtypes.contains(dtype)) way = way | DTypeSet{dtype};
    }
    by_backend.push_back(fmt::format(R"("{}": {{"kernel": {}, "decomposed": {}, "unsupported": {}}})", backend,
                                     dtype_list(ways[2]), dtype_list(ways[1]), dtype_list(ways[0])));
  }
  return "{" + joined(by_backend) + "}";
}

std::string describe_operator(const Schema& schema, const KernelsByBackend& backends) {
  Items inputs;
  Items attributes;
  Items outputs;
  int version = 1;
  for (const Field& field : schema.fields) {
    Items& role = field.kind == FieldKind::output ? outputs : field.kind > FieldKind::inputs ? attributes : inputs;
    role.push_back(describe_field(schema, field));
    version = std::max({version, field.since, field.optional_since});
  }
  return fmt::format(
      R"({{"name": "{}", "vendor": "{}", "family": {}, "version": {}, "class": "{}", "doc": {}, "inputs": [{}], )"
      R"("attributes": [{}], "outputs": [{}], "principal": "{}", "primitive": {}, "uses": {}, "support": {}}})",
      schema.name, schema.vendor, string(schema.family), version, schema.c_api, string(schema.doc), joined(inputs),
      joined(attributes), joined(outputs), schema.fields[schema.principal].name, schema.decompose == nullptr,
      strings(split(schema.uses, ' ')), describe_support(schema, backends));
}

std::string describe_package(const Package& package) {
  Items kernels;
  for (const auto& [schema, backend, dtypes] : package.kernels) {
    kernels.push_back(fmt::format(R"({{"operator": "{}", "backend": {}, "dtypes": {}}})", schema->name, string(backend),
                                  dtype_list(dtypes)));
  }
  return fmt::format(R"({{"vendor": "{}", "kernels": [{}]}})", package.vendor, joined(kernels));
}

}  // namespace

std::string describe_operators(std::string_view vendor) {
  const KernelsByBackend backends = backend_kernels();
  Items described;
  Items loaded;
  if (vendor.empty() || vendor == "frit") {
    for (const Schema* schema : built_in_operators()) described.push_back(describe_operator(*schema, backends));
  }
  for (const Package* package : packages()) {
    if (!vendor.empty() && vendor != package->vendor) continue;
    loaded.push_back(describe_package(*package));
    for (const Schema* schema : package->operators) described.push_back(describe_operator(*schema, backends));
  }
  require(!described.empty() || !loaded.empty(), "no package of the vendor '{}' is loaded", vendor);
  return fmt::format("{{\"format\": 1, \"frit\": \"{}\", \"packages\": [{}], \"operators\": [\n{}\n]}}\n", version(),
                     joined(loaded), joined(described, ",\n"));
}

}  // namespace frit
