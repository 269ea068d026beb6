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
};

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
};

/// A text to continue, a conversation to answer, or tokens to continue.
using Prompt = std::variant<std::string, std::vector<Message>, std::vector<Token>>;

struct ModelState;

/// A language model's weights, or a rank's share of them, on one device. It is immutable, and copies and threads share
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
