// Files of tensors.
#include "frit/files.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "bindings.hpp"

namespace frit::python {

void bind_files(nb::module_& module) {
  using Path = const std::filesystem::path&;
  using Contents = std::variant<Tensor, TensorMap>;
  const auto load_file = [](Path path, MaybeDevice device, bool shared) -> Contents {
    TensorMap tensors = load(path, shared && !device ? Device::cpu() : to_device(device), {shared});
    if (tensors.size() == 1 && is_npy(path)) return tensors.begin()->second;
    return tensors;
  };
  const auto save_file = [](Path path, const Contents& contents, bool overwrite,
                            const std::map<std::string, std::string>& metadata, bool compress) {
    std::visit([&](const auto& value) { save(path, value, {overwrite, metadata, compress}); }, contents);
  };
  module.def("load", load_file, WithoutGil());
  module.def("save", save_file, WithoutGil());
}

}  // namespace frit::python
