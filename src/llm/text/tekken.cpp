#include "llm/text/tekken.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/fail.hpp"
#include "llm/text/byte_spelling.hpp"

namespace frit::llm {
namespace {

using io::get;
using io::get_list;
using io::Json;
using io::member;

void require_rank(const Json& entry, size_t place, std::string_view list) {
  const auto rank = get<int64_t>(entry, "rank");
  require(rank == static_cast<int64_t>(place), "entry {} of {} has the rank {}", place, list, rank);
}

/// Files up to version 7 may leave these out.
std::vector<std::string> early_control_tokens(const Json& config) {
  const auto version = get<std::string>(config, "version");
  require(version == "v1" || version == "v2" || version == "v3" || version == "v7",
          "special_tokens is missing, which version '{}' of tekken.json needs", version);
  // clang-format off
  return {"<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]",
          "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]",
          "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"};
  // clang-format on
}

/// mistral-common never finds one in a text, whatever its "is_control" says.
std::vector<std::string> tekken_control_tokens(const Json& file) {
  constexpr int64_t kMostControls = 1 << 16;
  const Json& config = member(file, "config");
  std::vector<std::string> spellings;
  if (member(file, "special_tokens").is_null()) spellings = early_control_tokens(config);
  for (const Json& entry : get_list(file, "special_tokens")) {
    require_rank(entry, spellings.size(), "special_tokens");
    spellings.push_back(get<std::string>(entry, "token_str"));
  }
  const auto count = get<int64_t>(config, "default_num_special_tokens");
  require(count >= std::ssize(spellings) && count <= kMostControls,
          "default_num_special_tokens is {}, expected {} to {}", count, spellings.size(), kMostControls);
  while (std::ssize(spellings) < count) spellings.push_back(fmt::format("<SPECIAL_{}>", spellings.size()));
  return spellings;
}

/// The bytes of each. A file lists more than its model uses.
std::vector<std::string> tekken_text_tokens(const Json& file, int64_t controls) {
  constexpr int64_t kBytes = 256;
  constexpr size_t kLongestToken = 256;  // A token's merges take the square of its length.
  const Json::array_t& listed = get_list(file, "vocab");
  const auto size = get<int64_t>(member(file, "config"), "default_vocab_size");
  require(size >= controls + kBytes && size <= controls + std::ssize(listed),
          "default_vocab_size is {}, expected {} to {}", size, controls + kBytes, controls + std::ssize(listed));
  std::vector<std::string> tokens;
  for (int64_t rank = 0; rank < size - controls; ++rank) {
    require_rank(listed[rank], rank, "vocab");
    std::string bytes = from_base64(get<std::string>(listed[rank], "token_bytes"), "token_bytes");
    require(rank >= kBytes || bytes == std::string(1, static_cast<char>(rank)),
            "the token of rank {} is not the byte of that number", rank);
    require(!bytes.empty() && bytes.size() <= kLongestToken, "the token of rank {} has {} bytes, expected 1 to {}",
            rank, bytes.size(), kLongestToken);
    tokens.push_back(std::move(bytes));
  }
  return tokens;
}

/// tiktoken merges any two tokens that spell a third, in the order of its rank. The order among the ways to spell one
/// token does not matter: the merges within its bytes always lead to the same one.
std::vector<std::pair<std::string, std::string>> merges_by_rank(const std::vector<std::string>& tokens) {
  const std::unordered_set<std::string_view> known(tokens.begin(), tokens.end());
  std::vector<std::pair<std::string, std::string>> merges;
  for (const std::string_view token : tokens) {
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (known.contains(token.substr(0, cut)) && known.contains(token.substr(cut)))
        merges.emplace_back(spell(token.substr(0, cut)), spell(token.substr(cut)));
    }
  }
  return merges;
}

}  // namespace

bool is_tekken(const Json& file) { return file.contains("config") && !file.contains("model"); }

TokenizerJson read_tekken(const Json& file) {
  const std::vector<std::string> controls = tekken_control_tokens(file);
  const std::vector<std::string> tokens = tekken_text_tokens(file, std::ssize(controls));
  Json ids = Json::object();
  const auto number = [&](const std::string& spelling) {
    require(ids.emplace(spelling, ids.size()).second, "two tokens are spelled '{}'", spelling);
  };
  std::ranges::for_each(controls, number);
  for (const std::string& bytes : tokens) number(spell(bytes));

  const Json words{{"type", "Split"},
                   {"pattern", {{"Regex", get<std::string>(member(file, "config"), "pattern")}}},
                   {"behavior", "Isolated"}};
  const Json byte_level{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
  TokenizerJson tokenizer(
      Json{{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", Json::array({words, byte_level})}}},
           {"model", {{"type", "BPE"}, {"vocab", std::move(ids)}, {"ignore_merges", true}}},
           {"decoder", byte_level}});
  tokenizer.vocabulary.merges = merges_by_rank(tokens);
  for (const std::string& spelling : controls) {
    const Token id = tokenizer.add({{"content", spelling}, {"special", true}});
    if (spelling == "<s>") tokenizer.vocabulary.opening = {id};
  }
  return tokenizer;
}

Json tekken_settings(const TokenizerJson& tokenizer) {
  Json settings;
  for (const auto& [role, spelling] :
       {std::pair{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}}) {
    const std::optional<Token> id = tokenizer.find(spelling);
    if (id && tokenizer.vocabulary.tokens[*id].is_control()) settings[role] = spelling;
  }
  return settings;
}

}  // namespace frit::llm
