#include "core/runtime/modules.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"
#include "frit/config.h"

namespace frit {

const std::filesystem::path& library_folder() {
  static const std::filesystem::path folder = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&library_folder), &self);
    std::error_code ignored;
    return std::filesystem::absolute(self.dli_fname, ignored).parent_path();
  }();
  return folder;
}

void load_module(const std::string& name) {
  if (FRIT_IS_STATIC) fail(ErrorKind::runtime, "this static frit was built without it");
  const std::filesystem::path path = library_folder() / ("libfrit-" + name + ".so");
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    fail(ErrorKind::runtime, "frit was built without it (there is no {})", path.string());
  }
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) fail(ErrorKind::runtime, "{}", dlerror());
}

}  // namespace frit
