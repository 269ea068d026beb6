#include "core/fail.hpp"
#include "core/ranks/negotiation.hpp"
#include "frit/session.hpp"
#include "frit/stream.hpp"
#include "llm/decoder.hpp"
#include "llm/loading/source.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

std::string generate_text(const Model& model, const auto& prompt, const GenerateOptions& options) {
  std::string text;
  const auto collect = [&](std::string_view piece) {
    text += piece;
    return true;
  };
  Session(model).generate(prompt, collect, options);
  return text;
}

std::shared_ptr<ModelState> load_state(const std::string& source, const LoadOptions& options) {
  if (options.dtype && (!is_float(*options.dtype) || *options.dtype == DType::f64)) {
    fail(ErrorKind::type, "the weights' dtype is {}, expected f16, bf16 or f32", *options.dtype);
  }
  const Device device = options.device ? *options.device : Device();
  llm::Source opened(source, options.progress);
  const auto architecture = with_subject(source, [&] { return llm::Architecture::read(opened); });
  auto state = std::make_shared<ModelState>(ModelState{architecture, {}, {}, device});
  try {
    state->tokenizer = read_tokenizer(opened);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled || error.kind() == ErrorKind::memory) throw;
    state->tokenizer_error = error;
  }
  state->weights = with_subject(source, [&] { return llm::Weights::load(architecture, opened, device, options); });
  state->info = {architecture.name,    architecture.layers,       architecture.width,  state->weights.vocabulary,
                 architecture.context, state->weights.parameters, state->weights.bytes};
  // Sessions read the weights from streams of their own.
  Stream::current(device).synchronize();
  device.trim();
  return state;
}

}  // namespace

Model Model::load(const std::string& source, const LoadOptions& options) {
  Negotiation ranks;
  const auto agree = [&](std::string_view terms) {
    for (const auto* group : {&options.tensor_parallel, &options.expert_parallel}) {
      if (*group) ranks.agree(**group, terms);
    }
  };
  agree("loading");
  std::shared_ptr<ModelState> state;
  ranks.conduct([&] {
    state = load_state(source, options);
    agree(fmt::format("{} with {} parameters", state->info.architecture, state->info.parameters));
  });
  return Model(std::move(state));
}

const ModelInfo& Model::info() const { return state_->info; }

Device Model::device() const { return state_->device; }

const Tokenizer& Model::tokenizer() const {
  if (state_->tokenizer) return *state_->tokenizer;
  throw state_->tokenizer_error.value_or(Error(ErrorKind::value, "the model has no tokenizer"));
}

Tensor Model::logits(std::span<const Token> ids) const {
  const int64_t count = std::ssize(ids);
  llm::require_known_tokens(*state_, ids);
  require(count <= info().context, "the prompt has {} tokens, but the model's context holds {}", count, info().context);
  Tensor logits = Tensor::empty({count, info().vocabulary}, DType::f32, device());
  const llm::KvCache cache(*state_, count, std::nullopt);
  for (int64_t first = 0; first < count; first += llm::kChunkTokens) {
    const int64_t last = std::min(count, first + llm::kChunkTokens);
    const Tensor input = Tensor::from_vector(llm::decoder_input(ids.subspan(first, last - first), first), device());
    llm::run_decoder(*state_, cache, input, logits.slice(0, first, last));
  }
  return logits;
}

std::string Model::generate(std::string_view prompt, const GenerateOptions& options) const {
  return generate_text(*this, prompt, options);
}

std::string Model::generate(std::span<const Message> messages, const GenerateOptions& options) const {
  return generate_text(*this, messages, options);
}

}  // namespace frit
