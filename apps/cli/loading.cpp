#include <fmt/core.h>

#include <cstdlib>

#include "commands.hpp"
#include "terminal.hpp"

namespace frit::cli {

Device DeviceArguments::apply() const {
  if (threads) set_thread_count(*threads);
  if (!device.empty()) return {device, needs};
  const char* usual = std::getenv("FRIT_DEVICE");
  const std::string_view id = usual != nullptr ? usual : "";
  // The default device's error names the variable.
  return {id.empty() ? "auto" : id == "auto" ? id : Device().id(), needs};
}

Model ModelArguments::load() const {
  const Device target = apply();
  const InterruptScope interruptible;
  Model loaded = Model::load(model, {.device = target,
                                     .dtype = dtype.empty() ? std::nullopt : std::optional(parse_dtype(dtype)),
                                     .progress = progress_bar()});
  const std::string detail =
      target.is_cpu() ? fmt::format("{}, {} threads", target.features(), thread_count()) : target.name();
  note(fmt::format("{}, {:.0f}M parameters, on {} ({})", loaded.info().architecture,
                   static_cast<double>(loaded.info().parameters) / 1e6, target.id(), detail));
  return loaded;
}

void convert_model(const std::string& model, const std::string& output, ConvertOptions options) {
  const InterruptScope interruptible;
  options.progress = progress_bar();
  convert(model, output, options);
  note(fmt::format("wrote {} ({} MB)", output, std::filesystem::file_size(output) / 1'000'000));
}

}  // namespace frit::cli
