#include <fcntl.h>

#include "core/fail.hpp"
#include "frit/files.hpp"
#include "io/file.hpp"
#include "io/utf8.hpp"

namespace frit {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 30;

std::string from_utf16(std::string_view bytes, bool big_endian) {
  require(bytes.size() % 2 == 0, "the text is marked as UTF-16, but has an odd number of bytes");
  const auto unit = [&](size_t at) -> char32_t {
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 2 < bytes.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    io::append_character(text, code);
  }
  return text;
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  return with_subject(path.string(), [&] {
    std::string text = io::File(path, O_RDONLY).read_all(kMaxTextBytes);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text, text[0] == '\xFE');
    if (text.starts_with("\uFEFF")) text.erase(0, 3);
    io::require_utf8(text);
    return text;
  });
}

}  // namespace frit
