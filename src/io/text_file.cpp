#include <fcntl.h>
#include <iconv.h>

#include <memory>

#include "core/fail.hpp"
#include "frit/files.hpp"
#include "io/file.hpp"
#include "io/utf8.hpp"

namespace frit {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 30;

/// iconv takes the byte order from the mark, and drops it.
std::string from_utf16(std::string bytes) {
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(opened) == -1) fail(ErrorKind::runtime, "this system's iconv cannot read UTF-16");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text(bytes.size() / 2 * 3, '\0');  // Two bytes become three at most.
  char* input = bytes.data();
  char* output = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter.get(), &input, &unread, &output, &room);
  require(unread == 0, "the text is marked as UTF-16, but is cut off or damaged at byte {}", bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  return with_subject(path.string(), [&] {
    std::string text = io::File(path, O_RDONLY).read_all(kMaxTextBytes);
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(std::move(text));
    if (text.starts_with("\uFEFF")) text.erase(0, 3);
    io::require_utf8(text);
    return text;
  });
}

void write_text(const std::filesystem::path& path, std::string_view text, bool overwrite) {
  with_subject(path.string(), [&] {
    io::NewFile file(path, overwrite);
    file.write(text);
    file.commit();
  });
}

}  // namespace frit
