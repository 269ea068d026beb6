#include "llm/loading/gguf_names.hpp"

#include <fmt/core.h>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr std::string_view kGgufExtension = ".gguf";
constexpr std::string_view kPartForm = "-00000-of-00000.gguf";
constexpr size_t kPartDigits = 5;

/// In lower case, without its folder, part number or extension.
std::string gguf_stem(std::string_view file) {
  file.remove_suffix((is_gguf_part(file) ? kPartForm : kGgufExtension).size());
  return lower_case(file.substr(file.rfind('/') + 1));
}

io::FileNames ggufs_where(const io::FileNames& files, const auto& test) {
  io::FileNames found;
  for (const std::string& file : files) {
    if (is_gguf_name(file) && test(file)) found.insert(gguf_part(file, 1));
  }
  return found;
}

io::FileNames ggufs_called(const io::FileNames& files, const std::string& name) {
  if (files.contains(name)) return {gguf_part(name, 1)};
  return ggufs_where(files,
                     [&](const std::string& file) { return lower_case("/" + file).ends_with(lower_case("/" + name)); });
}

io::FileNames ggufs_quantised_as(const io::FileNames& files, const std::string& quantisation) {
  io::FileNames found = ggufs_where(files, [&](const std::string& file) {
    const std::string stem = "." + gguf_stem(file);
    const auto ends_in = [&](char separator) { return stem.ends_with(separator + lower_case(quantisation)); };
    return !contains(stem, "mmproj") && (quantisation.empty() || ends_in('-') || ends_in('.') || ends_in('_'));
  });
  // A model that is offered both whole and split is taken whole.
  std::set<std::string> whole;
  for (const std::string& file : found) {
    if (!is_gguf_part(file)) whole.insert(gguf_stem(file));
  }
  std::erase_if(found, [&](const std::string& file) { return is_gguf_part(file) && whole.contains(gguf_stem(file)); });
  return found;
}

}  // namespace

bool is_gguf_name(std::string_view file) { return lower_case(file).ends_with(kGgufExtension); }

bool is_gguf_part(std::string_view file) {
  if (file.size() < kPartForm.size()) return false;
  std::string suffix = lower_case(file.substr(file.size() - kPartForm.size()));
  std::replace_if(
      suffix.begin(), suffix.end(), [](char c) { return c >= '0' && c <= '9'; }, '0');
  return suffix == kPartForm;
}

std::string gguf_part(std::string file, int64_t number) {
  if (!is_gguf_part(file)) return file;
  return file.replace(file.size() - kPartForm.size() + 1, kPartDigits, fmt::format("{:05}", number));
}

io::FileNames matching_ggufs(const io::FileNames& files, const std::string& wanted) {
  return is_gguf_name(wanted) ? ggufs_called(files, wanted) : ggufs_quantised_as(files, wanted);
}

void fail_to_pick(const io::FileNames& files, const std::string& wanted) {
  const io::FileNames fitting = matching_ggufs(files, wanted);
  std::string listed;
  for (const std::string& file : fitting.empty() ? matching_ggufs(files, "") : fitting) listed += " " + file;
  fail(ErrorKind::io, "{} GGUF files have '{}' at the end of their name; {}", fitting.size(), wanted,
       listed.empty() ? "there are none" : "put one of these after the colon:" + listed);
}

}  // namespace frit::llm
