#pragma once

#include <string_view>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::io {

/// Recognises the things that people get when a download goes wrong, and says which one this is.
inline void refuse_impostors(std::string_view bytes) {
  constexpr size_t kLook = 256;
  require(!bytes.empty(), "the file is empty");
  if (bytes.starts_with("\uFEFF")) bytes.remove_prefix(3);
  const std::string start = lower_case(trimmed(bytes.substr(0, kLook)));
  require(!start.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself: run 'git lfs pull'");
  for (const char* tag : {"<!doctype html", "<html", "<head", "<?xml"}) {
    require(!start.starts_with(tag), "this is an HTML or XML page, not the file itself: the download went wrong");
  }
}

}  // namespace frit::io
