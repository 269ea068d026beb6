#include "llm/text/text_stream.hpp"

#include <tuple>

#include "core/fail.hpp"
#include "io/utf8.hpp"

namespace frit::llm {

TextStream::TextStream(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    require(!stop.empty(), "a stop string is empty");
    io::require_utf8(stop);
  }
}

std::string TextStream::push(std::string_view bytes, bool end) {
  bytes_ += bytes;
  text_ += io::take_characters(bytes_, end);
  size_t shown = text_.size();
  for (const std::string& stop : stops_) {
    if (const size_t at = text_.find(stop); at < shown) std::tie(shown, stop_) = std::tie(at, stop);
  }
  for (size_t at = 0; !stopped() && !end && at < shown; ++at) {
    for (const std::string& stop : stops_) {
      if (stop.starts_with(std::string_view(text_).substr(at))) shown = at;
    }
  }
  std::string text = text_.substr(0, shown);
  text_.erase(0, shown);
  return text;
}

}  // namespace frit::llm
