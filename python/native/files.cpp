// Files of tensors.
#include "frit/files.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "bindings.hpp"
#include "interrupts.hpp"

namespace frit::python {

void bind_files(nb::module_& module) {
  using Path = const std::filesystem::path&;
  using Contents = std::variant<Tensor, TensorMap>;
  using Texts = std::map<std::string, std::string>;
  // The second part says why each tensor that was left out cannot be read.
  const auto load_file = [](Path path, MaybeDevice device, bool shared) -> std::pair<Contents, Texts> {
    Texts unreadable;
    const auto note = [&](const std::string& name, const std::string& reason) { unreadable[name] = reason; };
    TensorMap tensors = load(path, shared && !device ? Device::cpu() : to_device(device),
                             {.shared = shared, .progress = interruptible(), .on_unreadable = note});
    if (tensors.size() == 1 && is_npy(path)) return {tensors.begin()->second, unreadable};
    return {std::move(tensors), unreadable};
  };
  const auto save_file = [](Path path, const Contents& contents, bool overwrite, const Texts& metadata, bool compress) {
    const SaveOptions options{
        .overwrite = overwrite, .metadata = metadata, .compress = compress, .progress = interruptible()};
    std::visit([&](const auto& value) { save(path, value, options); }, contents);
  };
  module.def("load", load_file, WithoutGil());
  module.def("save", save_file, WithoutGil());
}

}  // namespace frit::python
