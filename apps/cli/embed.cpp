#include "embed.hpp"

#include <fmt/format.h>

#include "frit/error.hpp"
#include "frit/files.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

/// Before the work, which may be long.
void check_output(const std::filesystem::path& path, bool overwrite) {
  if (path.extension() != ".npy") throw Error(ErrorKind::value, path.string() + ": expected a name that ends in .npy");
  if (!overwrite && std::filesystem::exists(path))
    throw Error(ErrorKind::io, path.string() + ": it already exists, and --force would replace it");
}

}  // namespace

std::vector<std::string> TextsArguments::read_texts() const {
  if (!texts.empty()) return texts;
  std::vector<std::string> lines;
  const std::string text = read(file);
  for (size_t first = 0; first < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", first), text.size());
    lines.push_back(text.substr(first, end - first));
    first = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

void embed(EmbedArguments arguments) {
  if (!arguments.output.empty()) check_output(arguments.output, arguments.overwrite);
  const std::vector<std::string> texts = arguments.read_texts();
  const Model model = arguments.load();
  const InterruptScope interruptible;
  arguments.options.progress = progress_bar();
  const Tensor vectors = model.embed(std::vector<EmbedInput>(texts.begin(), texts.end()), arguments.options).vectors;
  if (!arguments.output.empty()) {
    if (arguments.ranks().rank() == 0) save(arguments.output, vectors, {.overwrite = arguments.overwrite});
    return note(fmt::format("wrote {} vectors of {} values to {}", vectors.size(0), vectors.size(1), arguments.output));
  }
  const Tensor rows = vectors.to(Device::cpu());
  for (int64_t i = 0; i < rows.size(0) && !interrupted(); ++i)
    print(fmt::format("[{}]\n", fmt::join(rows.select(0, i).to_vector<float>(), ",")));
}

void rerank(RerankArguments arguments) {
  const std::vector<std::string> documents = arguments.read_texts();
  const Model model = arguments.load();
  const InterruptScope interruptible;
  arguments.options.progress = progress_bar();
  for (const float score : model.rerank(arguments.query, documents, arguments.options).scores.to_vector<float>())
    print(fmt::format("{}\n", score));
}

}  // namespace frit::cli
