#include "io/hub/etag.hpp"

#include "frit/config.h"

#if FRIT_HAS_HUB
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/meter.hpp"

namespace frit::io {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

/// Of `prefix` and then the file, in hexadecimal.
std::string digest(const EVP_MD* algorithm, std::string_view prefix, const File& file, Meter meter) {
  const auto check = [](bool succeeded) {
    if (!succeeded) fail(ErrorKind::runtime, "OpenSSL cannot compute a hash");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context != nullptr && EVP_DigestInit_ex(context.get(), algorithm, nullptr) == 1 &&
        EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1);
  std::string piece(1 << 18, '\0');
  for (size_t offset = 0, count = 0; (count = file.read_at(static_cast<int64_t>(offset), piece)) > 0; offset += count) {
    check(EVP_DigestUpdate(context.get(), piece.data(), count) == 1);
    meter.advance(count);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), bytes.data(), &length) == 1);
  std::string digits;
  for (unsigned i = 0; i < length; ++i) digits += fmt::format("{:02x}", bytes[i]);
  return digits;
}

}  // namespace

bool is_checkable(std::string_view etag) {
  return (etag.size() == kSha1Digits || etag.size() == kSha256Digits) &&
         lower_case(etag).find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool has_etag(const File& file, std::string_view etag, const Progress& progress, const std::string& task) {
  const bool is_sha1 = etag.size() == kSha1Digits;
  const auto matches = [&](bool as_git_blob) {
    const std::string prefix = as_git_blob ? fmt::format("blob {}", file.size()) + '\0' : "";
    return digest(is_sha1 ? EVP_sha1() : EVP_sha256(), prefix, file, {progress, task, file.size()}) == lower_case(etag);
  };
  // A mirror may give a plain SHA-1 in place of Git's id.
  return (is_sha1 && matches(true)) || matches(false);
}

}  // namespace frit::io
#else
bool frit::io::is_checkable(std::string_view /*etag*/) { return false; }

bool frit::io::has_etag(const File& /*file*/, std::string_view /*etag*/, const Progress& /*progress*/,
                        const std::string& /*task*/) {
  return false;
}
#endif
