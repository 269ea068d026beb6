// The environment variables of huggingface_hub, with the meaning and the precedence that it gives them.
#pragma once

#include <chrono>
#include <string>

#include "io/file.hpp"

namespace frit::io {

fs::path hub_cache_root();
/// With no slash at its end.
std::string hub_endpoint();
/// Empty if none is to be sent.
std::string hub_token();
/// What the user can do about it when the hub refuses access.
std::string hub_token_advice();
/// The variable that forbids using the network, or an empty string.
std::string hub_offline_variable();
bool hub_allows_symlinks();
/// How long the hub may stay silent, by HF_HUB_ETAG_TIMEOUT or HF_HUB_DOWNLOAD_TIMEOUT.
std::chrono::seconds hub_timeout(const char* variable);

}  // namespace frit::io
