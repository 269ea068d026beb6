// The commands that bring tensors in, move them and take them out.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <set>

#include "command.hpp"
#include "frit/files.hpp"
#include "frit/stream.hpp"

namespace frit::nu {
namespace {

Packed list_commands(const Invocation& call) {
  return call.values.text("Tensors that stay on their device. `help frit` lists the commands.");
}

Packed list_devices(const Invocation& call) {
  const Values& values = call.values;
  std::vector<Packed> rows;
  for (const Device device : devices()) {
    rows.push_back(values.record({{"id", values.text(device.id())},
                                  {"name", values.text(device.name())},
                                  {"memory", values.of("Filesize", device.total_memory())},
                                  {"in_use", values.of("Filesize", device.memory().in_use)},
                                  {"features", values.text(device.features())}}));
  }
  return values.list(rows);
}

Missing missing_of(const Invocation& call) {
  const Node given = call.flag("missing");
  const Node fill = call.flag("fill");
  if (!given || number_in(given)) {
    if (given && fill) refuse("--missing and --fill both give a number for the gaps");
    return {number_in(given ? given : fill)};
  }
  return {number_in(fill).value_or(std::nan("")), texts_in(given, "--missing")};
}

Packed from_nu(const Invocation& call) {
  Tensor x = call.held(call.input());
  if (x) {
    x = x.astype(call.dtype().value_or(x.dtype()));
    if (call.flag("device")) x = x.to(call.device_for(x.dtype()));
  } else {
    const Cells cells = call.input_cells(missing_of(call));
    const DType dtype = call.dtype().value_or(cells.kind() == DType::boolean ? DType::boolean : DType::f64);
    x = cells.to_tensor(dtype).to(call.device_for(dtype));
  }
  return call.result(call.flag("shape") ? x.reshape(Shape(integers_in(call.flag("shape"), "--shape"))) : x);
}

std::vector<std::string> column_names(const Invocation& call, const Tensor& x, int64_t limit) {
  if (x.rank() == 0) refuse("a single number has no columns");
  std::vector<std::string> names;
  const Node given = call.flag("columns");
  for (int64_t i = 0; !given && i < std::min(x.size(-1), limit); ++i) names.push_back(fmt::format("col{}", i));
  if (!given) return names;
  if (given.tag() != "List") refuse("--columns is {}, expected a list of names", described(given));
  for (size_t i = 0; i < content(given).size(); ++i) names.push_back(text_in(content(given).at(i), "a column's name"));
  if (std::ssize(names) != x.size(-1)) refuse("--columns has {} names, expected {}", names.size(), x.size(-1));
  if (std::set(names.begin(), names.end()).size() != names.size()) refuse("--columns has a name twice");
  return names;
}

Packed into_nu(const Invocation& call) {
  const Tensor x = call.input_tensor();
  const int64_t limit = call.flag("limit") ? integer_in(call.flag("limit"), "--limit") : kListLimit;
  const bool as_records = call.is_set("as-records") || call.flag("columns");
  return to_nu(x, call.values, limit, as_records ? std::optional(column_names(call, x, limit)) : std::nullopt);
}

TensorMap load_for(const Invocation& call, const std::filesystem::path& path) {
  const std::vector<TensorSummary> listed = inspect(path).tensors;
  const bool has_f64 = std::any_of(listed.begin(), listed.end(), [](const auto& each) { return each.dtype == "f64"; });
  // Nu shows what a plugin writes to standard error.
  const auto warn = [](const std::string& /*name*/, const std::string& reason) {
    std::cerr << "frit load: left out " << reason << '\n';
  };
  return load(path, call.device_for(has_f64 ? DType::f64 : DType::f32),
              {.shared = call.is_set("shared"), .on_unreadable = warn});
}

/// The bytes that were piped in, as a file that lasts as long as this object does.
class PipedFile {
 public:
  explicit PipedFile(std::string_view bytes) : descriptor_(memfd_create("piped", MFD_CLOEXEC)) {
    std::ofstream(path(), std::ios::binary) << bytes;
  }
  ~PipedFile() { close(descriptor_); }
  PipedFile(const PipedFile&) = delete;
  PipedFile& operator=(const PipedFile&) = delete;

  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_;
};

Packed from_npy(const Invocation& call) {
  std::optional<PipedFile> piped;
  if (!call.argument(0)) {
    const std::optional<std::string> bytes = call.input_bytes();
    if (!bytes) refuse("give a path, or pipe in the bytes of an NPY file");
    piped.emplace(*bytes);
  }
  const std::filesystem::path path = piped ? piped->path() : call.resolve(text_in(call.argument(0), "the path"));
  if (!is_npy(path)) {
    if (piped) refuse("the input is not an NPY file");
    refuse("{} is {}, not NPY: use `frit load`", path.string(), inspect(path).format);
  }
  return call.result(load_for(call, path).begin()->second);
}

Packed load_all(const Invocation& call) {
  const TensorMap tensors = load_for(call, call.resolve(text_in(call.argument(0), "the path")));
  Packed::Entries entries;
  for (const auto& [name, tensor] : tensors) entries.emplace_back(name, call.result(tensor));
  return call.values.record(entries);
}

Packed to_npy(const Invocation& call) {
  const std::filesystem::path path = call.resolve(text_in(call.argument(0), "the path"));
  std::error_code ignored;
  if (!call.is_set("force") && exists(path, ignored)) refuse("{} exists: --force replaces it", path.string());
  save(path, call.input_tensor(), {.overwrite = call.is_set("force")});
  return call.values.nothing();
}

Packed cast(const Invocation& call) {
  return call.result(call.input_tensor().astype(parse_dtype(text_in(call.argument(0), "the dtype"))));
}

Packed to_device(const Invocation& call) {
  const Tensor x = call.input_tensor();
  return call.result(x.to({text_in(call.argument(0), "the device"), {.f64 = x.dtype() == DType::f64}}));
}

}  // namespace

std::vector<Command> conversion_commands() {
  const Parameter path{"path", "Filepath", "The file"};
  const Parameter shared{"shared", "", "Compute from a mapping of the file, which must not change meanwhile"};
  return {
      {.name = "", .description = "Tensors that stay on their device.", .run = list_commands},
      {.name = "devices",
       .description = "List the devices, and the memory that tensors take on each.",
       .examples = {{"Their ids", "frit devices | get id"}},
       .run = list_devices},
      {.name = "from-nu",
       .description = "Make a tensor from a number, a range, a nested list, a table or a stream.",
       .flags = {device_flag(),
                 dtype_flag(),
                 {"shape", "Any", "The extents to give it, of which one may be -1"},
                 {"missing", "Any", "The number that stands in for empty cells, or the texts that count as empty"},
                 {"fill", "Number",
                  "The number that stands in for empty cells and those texts. With texts, the default is NaN"}},
       .examples = {{"A matrix", "[[1 2] [3 4]] | frit from-nu"},
                    {"A table with a gap", "[[a b]; [1 null] [3 4.5]] | frit from-nu --missing NaN"},
                    {"A text for a gap", "[[a b]; [1 NA] [3 4.5]] | frit from-nu --missing NA"},
                    {"A range, in two rows", "1..6 | frit from-nu --shape [2 3] --dtype f32"}},
       .run = from_nu},
      {.name = "into-nu",
       .description = "Give a tensor's values as a number, a nested list or a table.",
       .flags = {{"as-records", "", "Make a table, with the columns col0, col1 and so on", 'r'},
                 {"columns", "Any", "Make a table with these columns"},
                 {"limit", "Int", fmt::format("The most values to give. The default is {}", kListLimit)}},
       .examples = {{"A table", "frit identity 2 | frit into-nu --columns [x y]"}},
       .run = into_nu},
      {.name = "from-npy",
       .description = "Read an NPY file, or its bytes if they are piped in.",
       .optional = {path},
       .flags = {device_flag(), shared},
       .examples = {{"There and back", "frit identity 2 | frit to-npy eye.npy --force; frit from-npy eye.npy"}},
       .run = from_npy},
      {.name = "to-npy",
       .description = "Write a tensor as an NPY file.",
       .required = {path},
       .flags = {{"force", "", "Replace the file if it exists", 'f'}},
       .examples = {{"Save a vector", "[1 2 3] | frit from-nu | frit to-npy vector.npy --force"}},
       .run = to_npy},
      {.name = "load",
       .description = "Read a GGUF, safetensors or NPZ file as a record of tensors.",
       .required = {path},
       .flags = {device_flag(), shared},
       .examples = {{"The tensors' names", "frit load model.gguf | columns"}},
       .run = load_all},
      {.name = "cast",
       .description = "Convert a tensor's values to another dtype.",
       .required = {{"dtype", "String", "Such as f32, bf16 or i64"}},
       .examples = {{"Truncate", "[1.5 -2.5] | frit from-nu | frit cast i32"}},
       .run = cast},
      {.name = "to-device",
       .description = "Copy a tensor to another device.",
       .required = {{"device", "String", "An id from `frit devices`"}},
       .examples = {{"Bring it to the CPU", "frit zeros 2 2 | frit to-device cpu"}},
       .run = to_device},
  };
}

}  // namespace frit::nu
