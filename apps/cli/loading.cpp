#include <fmt/core.h>

#include <cstdlib>

#include "commands.hpp"
#include "frit/error.hpp"
#include "ranks.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

std::string_view usual_device() {
  const char* id = std::getenv("FRIT_DEVICE");
  return id != nullptr ? id : "";
}

}  // namespace

Device DeviceArguments::apply() const {
  if (threads) set_thread_count(*threads);
  if (!device.empty()) return {device, needs};
  const std::string_view id = usual_device();
  // The default device's error names the variable.
  return {id.empty() ? "auto" : id == "auto" ? id : Device().id(), needs};
}

Group ModelArguments::ranks() const {
  if (!tensor_parallel && !expert_parallel) return {};
  Group world = Group::world();
  if (world.rank() > 0) keep_quiet();
  return world;
}

std::string ModelArguments::read(const std::string& file) const {
  const Group group = ranks();
  const std::string text = group.rank() == 0 ? read_input(file) : "";
  if (file == "-") await_first_rank(group);
  return from_first_rank(group, text).value_or("");
}

std::string ModelArguments::read_template(const std::string& file) const {
  std::string source = read(file);
  if (source.empty()) throw Error(ErrorKind::value, file + " is empty");
  return source;
}

Model ModelArguments::load(std::optional<int64_t> context) const {
  Group group = ranks();
  Device target = apply();
  const std::string_view named = device.empty() ? usual_device() : device;
  if (group.size() > 1) {
    if (named.find_first_of("0123456789") == std::string_view::npos) target = device_of_rank(group, target);
    if (!threads) set_thread_count(threads_of_rank(group));
  }
  if (transport != "mpi") group = group.over(transport, target);
  if (gpu_memory && !target.is_cpu()) target.set_memory_limit(static_cast<size_t>(*gpu_memory));
  const auto if_asked = [&](bool flag) { return flag ? std::optional(group) : std::nullopt; };
  const InterruptScope interruptible;
  Model loaded = Model::load(model, {.device = target,
                                     .dtype = dtype.empty() ? std::nullopt : std::optional(parse_dtype(dtype)),
                                     .progress = progress_bar(),
                                     .tensor_parallel = if_asked(tensor_parallel),
                                     .expert_parallel = if_asked(expert_parallel),
                                     .shared = shared,
                                     .offload = gpu_memory || named.empty() || is_auto_device(named),
                                     .context = context == 0 ? INT64_MAX : context});
  target = loaded.device();
  const std::string others =
      group.size() > 1 ? fmt::format(", as one of {} ranks over {}", group.size(), group.transport(target)) : "";
  const std::string detail =
      target.is_cpu() ? fmt::format("{}, {} threads", target.features(), thread_count()) : target.name();
  note(fmt::format("{}, {:.0f}M parameters, on {} ({}){}", loaded.info().architecture,
                   static_cast<double>(loaded.info().parameters) / 1e6, target.id(), detail, others));
  if (!loaded.info().placement.empty()) note(loaded.info().placement);
  return loaded;
}

void convert_model(const std::string& model, const std::string& output, ConvertOptions options) {
  const InterruptScope interruptible;
  options.progress = progress_bar();
  convert(model, output, options);
  note(fmt::format("wrote {} ({} MB)", output, std::filesystem::file_size(output) / 1'000'000));
}

std::optional<Draft> ModelArguments::load_draft(const std::optional<std::string>& source) const {
  if (!source) return std::nullopt;
  if (source == "lookup") return Draft::lookup();
  ModelArguments smaller = *this;
  smaller.model = *source;
  smaller.tensor_parallel = smaller.expert_parallel = false;
  return Draft{smaller.load()};
}

}  // namespace frit::cli
