// frit embed and frit rerank
#pragma once

#include "commands.hpp"

namespace frit::cli {

struct TextsArguments : ModelArguments {
  /// The texts that were given, or else the lines of the file.
  std::vector<std::string> read_texts() const;

  std::vector<std::string> texts;
  std::string file = "-";
};

struct EmbedArguments : TextsArguments {
  EmbedOptions options;
  /// A .npy file, in place of standard output.
  std::string output;
  bool overwrite = false;
};

struct RerankArguments : TextsArguments {
  std::string query;
  RerankOptions options;
};

void embed(EmbedArguments arguments);
void rerank(RerankArguments arguments);

}  // namespace frit::cli
