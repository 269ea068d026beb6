// The names of GGUF files: the parts of a split model, and which file a hub name asks for.
#pragma once

#include <string>

#include "io/hub/names.hpp"

namespace frit::llm {

bool is_gguf_name(std::string_view file);
/// Whether the name ends as in "model-00001-of-00003.gguf".
bool is_gguf_part(std::string_view file);
/// The name of another part of the same model. A whole file's name is unchanged.
std::string gguf_part(std::string file, int64_t number);

/// The files that `wanted` stands for: a file's name, or a quantisation that ends one, such as "Q4_K_M". An empty one
/// stands for every model. A split model is given as its first part.
io::FileNames matching_ggufs(const io::FileNames& files, const std::string& wanted);
/// For when that is not one file. The error lists the choices.
[[noreturn]] void fail_to_pick(const io::FileNames& files, const std::string& wanted);

}  // namespace frit::llm
