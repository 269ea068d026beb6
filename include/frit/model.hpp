#pragma once

#include <filesystem>
#include <variant>

#include "frit/group.hpp"
#include "frit/sampling.hpp"
#include "frit/tensor.hpp"
#include "frit/tokenizer.hpp"

namespace frit {

struct LoadOptions {
  std::optional<Device> device{};
  /// Converts dense weights to f32, f16 or bf16. Quantised weights stay as they are.
  std::optional<DType> dtype{};
  /// Hears of downloads and of loading.
  Progress progress{};
  /// Each of these ranks loads its share of the heads, the feed-forward columns and the vocabulary. From then on they
  /// all make the same calls with the same tokens and seeds, on one thread each, and all get the whole result.
  std::optional<Group> tensor_parallel{};
  /// Likewise, each loads its share of the experts. It may be the same group.
  std::optional<Group> expert_parallel{};
  /// On the CPU, uses dense weights where their file is mapped, so that processes share one copy. The file must then
  /// not be written to or cut short while the model lives.
  bool shared = false;
  /// What the GPU has no room for stays on the CPU, and is not an error. `Device::set_memory_limit` sets the budget.
  /// Models that are split over ranks do not do this.
  bool offload = false;
  /// With `offload`, the GPU keeps room for a cache of this many tokens: by default 4,096.
  std::optional<int64_t> context{};
};

/// Whether a device's id, or without one `FRIT_DEVICE`, is "auto". The other languages then set `offload`.
FRIT_API bool is_auto_device(std::optional<std::string_view> id);

struct ModelInfo {
  std::string architecture;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t vocabulary = 0;
  /// The most tokens that it was made for.
  int64_t context = 0;
  int64_t parameters = 0;
  /// Those that this process holds.
  int64_t weight_bytes = 0;
  /// What its files make it for. An encoder cannot generate, and a decoder may do more than one of these.
  bool can_generate = true;
  bool can_embed = false;
  bool can_rerank = false;
  /// The most tokens in a text to embed, or in a query and a document together.
  int64_t max_input_tokens = 0;
  /// What `offload` left on the CPU, in words. It is empty if the device has the whole model.
  std::string placement{};
};

/// A text to continue, a conversation to answer, or tokens to continue.
using Prompt = std::variant<std::string, std::vector<Message>, std::vector<Token>>;

/// A text, or its tokens with the special ones that the model wants round them.
using EmbedInput = std::variant<std::string, std::vector<Token>>;

/// What is left out follows the model's files.
struct EmbedOptions {
  /// Goes before each text. It is one of the model's own prompts by name, such as "query", or else the prompt itself.
  std::optional<std::string> prompt_name{};
  std::optional<std::string> prompt{};
  /// "mean", "cls", "max" or "lasttoken". With it, a model embeds even if its files say nothing of pooling.
  std::optional<std::string> pooling{};
  /// Whether each vector is scaled to length 1.
  std::optional<bool> normalize{};
  /// Keeps only this many of a vector's first values, before it is normalised.
  std::optional<int64_t> dimensions{};
  /// Cuts a text that is longer than the model's limit. Otherwise that is an error.
  bool truncate = false;
  /// Hears how many texts are done.
  Progress progress{};
};

struct Embeddings {
  /// f32 [texts, width], on the model's device.
  Tensor vectors;
  /// How many tokens the model read.
  int64_t tokens = 0;
};

struct RerankOptions {
  /// As for `embed`. It goes before the query, or is the instruction of a reranker that takes one.
  std::optional<std::string> prompt_name{};
  std::optional<std::string> prompt{};
  /// Whether a score is a probability, or else a logit. If left out, it follows the model's files.
  std::optional<bool> sigmoid{};
  /// Cuts a query and a document that together are longer than the model's limit. Otherwise that is an error.
  bool truncate = false;
  /// Hears how many documents are done.
  Progress progress{};
};

struct Relevance {
  /// f32 [documents], in their order, on the model's device. Higher is more relevant.
  Tensor scores;
  /// How many tokens the model read.
  int64_t tokens = 0;
};

struct ModelState;

/// A language model's weights, or a rank's share of them. It is immutable, and copies and threads share
/// it.
class FRIT_API Model {
 public:
  /// `source` is a GGUF file, a Hugging Face folder or a hub name such as "openai-community/gpt2".
  static Model load(const std::string& source, const LoadOptions& options = {});

  const ModelInfo& info() const;
  Device device() const;
  /// How its files say to generate. `generate` does not go by them unless they are passed to it.
  const GenerationDefaults& generation_defaults() const;
  /// If the model has no tokenizer that frit can read, the error says why. Token ids work regardless.
  const Tokenizer& tokenizer() const;

  /// f32 [tokens, vocabulary], from an empty cache.
  Tensor logits(std::span<const Token> ids, const Progress& progress = {}) const;
  /// Continues a text, or answers a conversation, with a cache of its own.
  std::string generate(std::string_view prompt, const GenerateOptions& options = {}) const;
  std::string generate(std::span<const Message> messages, const GenerateOptions& options = {}) const;
  /// The same for each of `prompts`, which are decoded together. Each has `options.n` answers in the result.
  /// `progress` hears how many have ended, at every step.
  std::vector<std::string> generate(std::span<const Prompt> prompts, const GenerateOptions& options = {},
                                    const Progress& progress = {}) const;
  /// The log-likelihood of each continuation, a text or tokens, after `context`, which is read once. A token that
  /// spans the end of a text and the start of its continuation counts as the continuation's.
  std::vector<double> score(const Prompt& context, std::span<const Prompt> continuations,
                            const Progress& progress = {}) const;

  /// One vector for each input, pooled and normalised as the model's files say. They are read together, unpadded.
  Embeddings embed(std::span<const EmbedInput> inputs, const EmbedOptions& options = {}) const;
  /// How well each document answers `query`, by a model that reads the two together.
  Relevance rerank(std::string_view query, std::span<const std::string> documents,
                   const RerankOptions& options = {}) const;

  const ModelState& state() const { return *state_; }

 private:
  explicit Model(std::shared_ptr<const ModelState> state) : state_(std::move(state)) {}
  std::shared_ptr<const ModelState> state_;
};

struct ConvertOptions {
  /// "f32", "f16", "bf16", "q8_0", "q4_0", "q4_k_m", "q5_k_m" or "q6_k".
  std::string quant = "f16";
  bool overwrite = false;
  Progress progress{};
};

/// Writes a Hugging Face folder or hub model as GGUF. If that fails or is cancelled, `output` is untouched.
FRIT_API void convert(const std::string& source, const std::filesystem::path& output,
                      const ConvertOptions& options = {});

struct Perplexity {
  double value = 0;
  int64_t windows = 0;
  int64_t scored_tokens = 0;
};

/// Cuts `text` into whole windows of `window` tokens and scores the second half of each, as llama.cpp does.
FRIT_API Perplexity perplexity(const Model& model, std::string_view text, int64_t window = 512,
                               const Progress& progress = {});

}  // namespace frit
