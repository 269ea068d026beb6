// Backends and transports are libraries beside this one, which register themselves as they load.
#pragma once

#include <filesystem>
#include <string>

namespace frit {

/// Call it as the library loads, in case that was found by a relative path and the program changes directory.
const std::filesystem::path& library_folder();

/// Loads libfrit-<name>.so, or throws the reason why not.
void load_module(const std::string& name);

}  // namespace frit
