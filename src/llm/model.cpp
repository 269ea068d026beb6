#include <mutex>

#include "args/dtypes.hpp"
#include "core/fail.hpp"
#include "core/ranks/negotiation.hpp"
#include "core/runtime/system.hpp"
#include "core/text.hpp"
#include "frit/stream.hpp"
#include "llm/engine/runner.hpp"
#include "llm/finite.hpp"
#include "llm/loading/family.hpp"
#include "llm/loading/generation_defaults.hpp"
#include "llm/loading/weights.hpp"
#include "llm/text/tokenizer_state.hpp"

namespace frit {
namespace {

/// This comes after loading, as a file may lack some of the tensors that decide it.
void describe_tasks(ModelState& state) {
  const llm::Architecture& parts = state.architecture;
  const bool has_classifier = parts.score_head && parts.score_head->output;
  // In GGUF, a decoder's classifier may have taken the place of its output matrix.
  state.info.can_generate = !parts.encoder && (parts.output || !(parts.needs_output || has_classifier));
  state.info.can_embed = !state.embedding.pooling.empty();
  state.info.can_rerank = has_classifier || !state.embedding.answers.empty();
  state.info.max_input_tokens = std::min(state.embedding.max_tokens, parts.context);
}

/// The room that living models have left for their caches, which later ones must not take.
class CacheRooms {
 public:
  void add(const std::shared_ptr<ModelState>& model, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    std::erase_if(rooms_, [](const Room& room) { return room.model.expired(); });
    rooms_.push_back({model, model->device, bytes});
  }
  int64_t total_on(Device device) {
    const std::lock_guard lock(mutex_);
    int64_t total = 0;
    for (const Room& room : rooms_) total += room.device == device && !room.model.expired() ? room.bytes : 0;
    return total;
  }

 private:
  struct Room {
    std::weak_ptr<const ModelState> model;
    Device device;
    int64_t bytes;
  };
  std::mutex mutex_;
  std::vector<Room> rooms_;
};

void place_weights(const std::shared_ptr<ModelState>& state, llm::Checkpoint& file, LoadOptions options) {
  static CacheRooms rooms;
  const llm::Architecture& parts = state->architecture;
  const std::vector<llm::StoredRow> tensors = llm::find_tensors(parts.tensors, file);
  options.offload = options.offload && !state->ranks.is_split();
  const llm::Placement placement(parts, tensors, state->device, options, rooms.total_on(state->device));
  state->device = placement.device();
  state->is_offloaded = placement.is_split();
  state->info.placement = placement.description();
  rooms.add(state, placement.cache_room());
  llm::load_weights(parts.tensors, tensors, file, state->ranks, placement, options, state->info);
}

std::shared_ptr<ModelState> load_state(const std::string& source, const LoadOptions& options) {
  if (options.dtype && !kFloats.contains(*options.dtype)) {
    fail(ErrorKind::type, "the weights' dtype is {}, expected f16, bf16 or f32", *options.dtype);
  }
  const Device device = options.device ? *options.device : Device();
  llm::Source opened(source, options.progress);
  const auto model = with_subject(source, [&] { return std::make_unique<llm::Description>(opened, options.shared); });
  const llm::Architecture& parts = model->architecture;
  require(!options.expert_parallel || parts.has_experts(),
          "{}: it is not a mixture of experts, so it has none to deal out", source);
  auto state = std::make_shared<ModelState>(ModelState{
      .architecture = parts,
      .ranks = {options.tensor_parallel.value_or(Group()), options.expert_parallel.value_or(Group())},
      .device = device,
      .info =
          {.architecture = model->name, .layers = parts.layer_count(), .width = parts.width, .context = parts.context},
      .generation_defaults = with_subject(source, [&] { return llm::read_generation_defaults(opened); }),
      .embedding = model->embedding});
  require(!parts.encoder || !state->ranks.is_split(),
          "{}: an encoder cannot be split over ranks: load it whole on each", source);
  try {
    state->tokenizer = read_tokenizer(opened);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled || error.kind() == ErrorKind::memory) throw;
    state->tokenizer_error = error;
  }
  with_subject(source, [&] { place_weights(state, model->checkpoint, options); });
  describe_tasks(*state);
  // Sessions read the weights from streams of their own.
  Stream::current(device).synchronize();
  for (const Device each : {device, Device::cpu()}) each.trim();
  return state;
}

}  // namespace

bool is_auto_device(std::optional<std::string_view> id) {
  return lower_case(trimmed(id ? std::string(*id) : environment("FRIT_DEVICE"))) == "auto";
}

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

const GenerationDefaults& Model::generation_defaults() const { return state_->generation_defaults; }

const Tokenizer& Model::tokenizer() const {
  if (state_->tokenizer) return *state_->tokenizer;
  throw state_->tokenizer_error.value_or(Error(ErrorKind::value, "the model has no tokenizer"));
}

Tensor Model::logits(std::span<const Token> ids, const Progress& progress) const {
  const int64_t count = std::ssize(ids);
  llm::require_known_tokens(*state_, ids);
  require(count <= info().context, "the prompt has {} tokens, but the model's context holds {}", count, info().context);
  Tensor logits = Tensor::empty({count, info().vocabulary}, DType::f32, device());
  if (count == 0) return logits;
  llm::Runner runner(*this, {.context = count, .sequences = 1});
  llm::Sequence sequence{{ids.begin(), ids.end()}};
  for (;; runner.widen_or_fail({&sequence, 1})) {
    runner.read(sequence, progress, logits);
    if (llm::is_finite(logits)) return logits;
  }
}

}  // namespace frit
