// frit inspect, frit devices and frit ops
#include <fmt/core.h>
#include <unistd.h>

#include "commands.hpp"
#include "frit/config.h"
#include "frit/files.hpp"
#include "frit/hub.hpp"
#include "frit/packages.hpp"
#include "json_output.hpp"

namespace frit::cli {
namespace {

[[maybe_unused]] std::string abridged(const Json& value) {
  constexpr size_t kLongestList = 8;
  constexpr size_t kLongestText = 80;
  if (value.is_array() && value.size() > kLongestList) return fmt::format("[{} values]", value.size());
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > kLongestText ? text.substr(0, kLongestText) + "..." : text;
}

std::string backend_of(Device device) { return device.id().substr(0, device.id().find(':')); }

/// For each dtype that the operator takes, how the device runs it.
Json support_by_dtype(const Schema& schema, Device device) {
  constexpr std::array kNames{"unsupported", "decomposed", "kernel"};
  Json found = Json::object();
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (!schema.fields[schema.principal].dtypes.contains(dtype)) continue;
    found[std::string(name(dtype))] = kNames[static_cast<size_t>(support(schema, device, dtype))];
  }
  return found;
}

void print_package(const Package& package) {
  Table rows{{"package " + package.vendor, package.path.string()}};
  for (const Schema* schema : package.operators) rows.push_back({"  operator", std::string(schema->name)});
  for (const auto& [schema, backend, dtypes] : package.kernels) {
    rows.push_back({"  kernel", fmt::format("{} on {} for {}", schema->name, backend, dtypes.str())});
  }
  print("\n");
  print_table(rows);
}

}  // namespace

#if FRIT_HAS_FILES
namespace {

/// Of a model in several files, it has the metadata of the first and the tensors of all.
FileSummary summary_of(const std::string& source) {
#if FRIT_HAS_MODELS
  std::error_code ignored;
  if (const auto status = std::filesystem::status(source, ignored); !exists(status) || is_directory(status)) {
    const InterruptScope interruptible;
    const std::vector<std::filesystem::path> files = model_files(source, progress_bar());
    FileSummary all = inspect(files[0]);
    for (size_t i = 1; i < files.size(); ++i) {
      const FileSummary part = inspect(files[i]);
      all.tensors.insert(all.tensors.end(), part.tensors.begin(), part.tensors.end());
    }
    return all;
  }
#endif
  return inspect(source);
}

}  // namespace

void list_file(const std::string& path, bool json) {
  const FileSummary file = summary_of(path);
  if (json) return isatty(STDOUT_FILENO) != 0 ? print_json(Json::parse(file.json())) : print(file.json() + "\n");
  const Json metadata = Json::parse(file.metadata);
  Table tensor_rows{{"tensor", "dtype", "shape", "bytes"}};
  for (const auto& [name, dtype, shape, bytes] : file.tensors) {
    tensor_rows.push_back({name, dtype, shape.str(), std::to_string(bytes)});
  }
  Table settings{{"format", file.format}};
  for (const auto& entry : metadata.items()) settings.push_back({entry.key(), abridged(entry.value())});
  print_table(settings);
  print("\n");
  print_table(tensor_rows);
}
#endif

void list_devices(bool json) {
  Json report{{"devices", Json::array()}, {"absent", Json::array()}};
  Table rows{{"device", "name", "memory", "features"}};
  for (const Device device : devices()) {
    report["devices"].push_back({{"id", device.id()},
                                 {"name", device.name()},
                                 {"memory_bytes", device.total_memory()},
                                 {"features", device.features()}});
    const double gibibytes = static_cast<double>(device.total_memory()) / (1 << 30);
    rows.push_back({device.id(), device.name(), fmt::format("{:.1f} GiB", gibibytes), device.features()});
  }
  for (const auto& [backend, reason] : absent_backends()) {
    report["absent"].push_back({{"backend", backend}, {"reason", reason}});
    rows.push_back({backend, "absent: " + reason});
  }
  if (json) {
    print_json(report);
  } else {
    print_table(rows);
  }
}

void list_operators(bool json) {
  std::map<std::string, Device> backends;
  for (const Device device : devices()) backends.emplace(backend_of(device), device);
  Json report = Json::object();
  Table rows{{"operator", "backend", "runs as", "dtypes"}};
  for (const Schema* schema : operators()) {
    for (const auto& [backend, device] : backends) {
      const Json by_dtype = support_by_dtype(*schema, device);
      report[std::string(schema->name)][backend] = by_dtype;
      std::map<std::string, std::string> by_way;
      for (const auto& entry : by_dtype.items()) by_way[entry.value()] += " " + entry.key();
      for (const auto& [way, dtypes] : by_way)
        rows.push_back({std::string(schema->name), backend, way, dtypes.substr(1)});
    }
  }
  if (json) return print_json(report);
  print_table(rows);
  for (const Package* package : packages()) print_package(*package);
}

}  // namespace frit::cli
