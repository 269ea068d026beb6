#include "server/page/page.hpp"

namespace frit::server {
namespace {

/// Even if a model's text did become markup, it could run nothing and reach nobody.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

constexpr const char* kHtml =
#include "page/index.html.inc"
    ;
constexpr const char* kStyle =
#include "page/chat.css.inc"
    ;
constexpr const char* kScript =
#include "page/chat.js.inc"
    ;

Piece text_file(const std::string& type, const char* text) {
  return {.content_type = type + "; charset=utf-8", .headers = {{"Content-Security-Policy", kPolicy}}, .body = text};
}

}  // namespace

std::optional<Piece> page_file(std::string_view path) {
  if (path == "/") return text_file("text/html", kHtml);
  if (path == "/chat.css") return text_file("text/css", kStyle);
  if (path == "/chat.js") return text_file("text/javascript", kScript);
  return std::nullopt;
}

}  // namespace frit::server
