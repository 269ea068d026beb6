// The C functions of model.h.
#include "frit/session.hpp"
#include "llm/c_api/options.hpp"

using namespace frit;
using namespace frit::c;

struct frit_tokenizer {
  Tokenizer tokenizer;
};
struct frit_session {
  Session session;
};

namespace {

static_assert(FRIT_FINISH_CANCELLED == static_cast<int>(Finish::cancelled));

std::vector<Message> messages_from_c(const frit_message* given, size_t count) {
  std::vector<Message> messages;
  for (const auto& [role, content] : span_of(given, count, "messages")) {
    messages.push_back({std::string(text_of(role, "a role")), std::string(text_of(content, "a message's content"))});
  }
  return messages;
}

frit_status give_tokens(frit_token** ids, size_t* count, const auto& make) {
  return made(ids, "ids", [&] {
    required(count, "count") = 0;
    const std::vector<Token> tokens = make();
    auto* copy = static_cast<frit_token*>(copy_for_c(tokens.data(), tokens.size() * sizeof(Token)));
    *count = tokens.size();
    return copy;
  });
}

frit_status give_text(char** text, size_t* bytes, const auto& make) {
  return made(text, "text", [&] {
    const std::string result = make();
    if (bytes != nullptr) *bytes = result.size();
    return to_c(result);
  });
}

void generate(frit_session* session, const auto& prompt, const frit_generate_options* options, frit_on_text on_text,
              void* state, frit_generation_report* report) {
  require(on_text != nullptr, "on_text is NULL");
  const auto pass_on = [&](std::string_view text) { return on_text(state, std::string(text).c_str(), text.size()); };
  const GenerationReport done =
      required(session, "session").session.generate(prompt, pass_on, generate_options(options));
  if (report == nullptr) return;
  *report = {static_cast<int32_t>(done.finish), done.prompt_tokens, done.generated_tokens, done.prompt_seconds,
             done.decode_seconds};
}

}  // namespace

frit_status frit_tokenizer_load(const char* source, const frit_load_options* options, frit_tokenizer** tokenizer) {
  return made(tokenizer, "tokenizer", [&] {
    return Tokenizer::load(std::string(text_of(source, "source")), progress_of(options_from_c(options)));
  });
}

frit_status frit_tokenizer_encode(const frit_tokenizer* tokenizer, const char* text, size_t bytes, uint32_t flags,
                                  frit_token** ids, size_t* count) {
  return give_tokens(ids, count, [&] {
    require(flags <= (FRIT_ADD_SPECIAL | FRIT_PLAIN_TEXT), "flags is {}, which has an unknown flag", flags);
    const EncodeOptions options{(flags & FRIT_ADD_SPECIAL) != 0, (flags & FRIT_PLAIN_TEXT) == 0};
    return required(tokenizer, "tokenizer").tokenizer.encode({span_of(text, bytes, "text").data(), bytes}, options);
  });
}

frit_status frit_tokenizer_encode_chat(const frit_tokenizer* tokenizer, const frit_message* messages,
                                       size_t message_count, const char* format, frit_token** ids, size_t* count) {
  return give_tokens(ids, count, [&] {
    return required(tokenizer, "tokenizer")
        .tokenizer.encode_chat(messages_from_c(messages, message_count), {.chat_format = text_or_empty(format)});
  });
}

frit_status frit_tokenizer_encode_chat_json(const frit_tokenizer* tokenizer, const char* messages,
                                            const frit_generate_options* options, frit_token** ids, size_t* count) {
  return give_tokens(ids, count, [&] {
    return required(tokenizer, "tokenizer")
        .tokenizer.encode_chat(parse_messages(text_of(messages, "messages")), generate_options(options).chat());
  });
}

frit_status frit_tokenizer_render_chat_json(const frit_tokenizer* tokenizer, const char* messages,
                                            const frit_generate_options* options, char** text, size_t* bytes) {
  return give_text(text, bytes, [&] {
    return required(tokenizer, "tokenizer")
        .tokenizer.render_chat(parse_messages(text_of(messages, "messages")), generate_options(options).chat());
  });
}

frit_status frit_tokenizer_decode(const frit_tokenizer* tokenizer, const frit_token* ids, size_t count, char** text,
                                  size_t* bytes) {
  return give_text(text, bytes,
                   [&] { return required(tokenizer, "tokenizer").tokenizer.decode(span_of(ids, count, "ids")); });
}

frit_status frit_tokenizer_token_bytes(const frit_tokenizer* tokenizer, frit_token id, const char** data,
                                       size_t* bytes) {
  return guarded([&] {
    const std::string_view piece = required(tokenizer, "tokenizer").tokenizer.token_bytes(id);
    required(data, "data") = piece.empty() ? "" : piece.data();
    required(bytes, "bytes") = piece.size();
  });
}

frit_status frit_tokenizer_chat_template(const frit_tokenizer* tokenizer, const char** text) {
  return guarded([&] {
    const std::string_view source = required(tokenizer, "tokenizer").tokenizer.chat_template();
    required(text, "text") = source.empty() ? "" : source.data();
  });
}

frit_status frit_tokenizer_end_tokens(const frit_tokenizer* tokenizer, frit_token** ids, size_t* count) {
  return give_tokens(ids, count, [&] { return required(tokenizer, "tokenizer").tokenizer.end_tokens(); });
}

void frit_tokenizer_destroy(frit_tokenizer* tokenizer) { delete tokenizer; }

frit_status frit_model_load(const char* source, const frit_load_options* options, frit_model** model) {
  return made(model, "model", [&] {
    const frit_load_options c = options_from_c(options);
    const bool is_auto = is_auto_device(c.device != nullptr ? std::optional<std::string_view>(c.device) : std::nullopt);
    return Model::load(std::string(text_of(source, "source")),
                       {device_from_c(c.device), dtype_named(c.dtype), progress_of(c), from_c(c.tensor_parallel),
                        from_c(c.expert_parallel), c.shared, c.offload || is_auto,
                        c.context != 0 ? std::optional(c.context) : std::nullopt});
  });
}

frit_status frit_model_describe(const frit_model* model, frit_model_info* info) {
  return guarded([&] {
    const ModelInfo& known = required(model, "model").model.info();
    required(info, "info") = {known.architecture.c_str(),
                              model->model.device().id().c_str(),
                              known.layers,
                              known.width,
                              known.vocabulary,
                              known.context,
                              known.parameters,
                              known.weight_bytes};
  });
}

frit_status frit_model_placement(const frit_model* model, const char** text) {
  return guarded([&] { required(text, "text") = required(model, "model").model.info().placement.c_str(); });
}

frit_status frit_model_tokenizer(const frit_model* model, frit_tokenizer** tokenizer) {
  return made(tokenizer, "tokenizer", [&] { return required(model, "model").model.tokenizer(); });
}

frit_status frit_model_logits(const frit_model* model, const frit_token* ids, size_t count, frit_tensor** logits) {
  return made(logits, "logits", [&] { return required(model, "model").model.logits(span_of(ids, count, "ids")); });
}

frit_status frit_model_perplexity(const frit_model* model, const char* text, int64_t window, double* value) {
  return guarded([&] {
    double& result = required(value, "value");
    result = perplexity(required(model, "model").model, text_of(text, "text"), window).value;
  });
}

frit_status frit_model_score(const frit_model* model, const char* context, const char* const* continuations,
                             size_t count, double* scores) {
  return guarded([&] {
    span_of(scores, count, "scores");
    const auto texts = texts_from_c<Prompt>(continuations, count, "continuations", "a continuation");
    std::ranges::copy(required(model, "model").model.score(std::string(text_of(context, "context")), texts), scores);
  });
}

void frit_model_destroy(frit_model* model) { delete model; }

frit_status frit_convert(const char* source, const char* output, const frit_convert_options* options) {
  return guarded([&] {
    const frit_convert_options c = options_from_c(options);
    ConvertOptions chosen{.overwrite = c.overwrite, .progress = progress_of(c)};
    if (c.quant != nullptr) chosen.quant = c.quant;
    convert(std::string(text_of(source, "source")), text_of(output, "output"), chosen);
  });
}

frit_status frit_session_create(const frit_model* model, const frit_session_options* options, frit_session** session) {
  return made(session, "session", [&] {
    const frit_session_options c = options_from_c(options);
    return Session(required(model, "model").model, {unless_zero(c.context), dtype_named(c.cache_dtype)});
  });
}

frit_status frit_session_append(frit_session* session, const frit_token* ids, size_t count) {
  return guarded([&] { required(session, "session").session.append(span_of(ids, count, "ids")); });
}

frit_status frit_session_rewind(frit_session* session, int64_t count) {
  return guarded([&] { required(session, "session").session.rewind(count); });
}

frit_status frit_session_tokens(const frit_session* session, frit_token** ids, size_t* count) {
  return give_tokens(ids, count, [&] { return required(session, "session").session.tokens(); });
}

frit_status frit_session_logits(frit_session* session, frit_tensor** logits) {
  return made(logits, "logits", [&] { return required(session, "session").session.logits(); });
}

frit_status frit_session_sample(frit_session* session, const frit_generate_options* options, frit_token* token) {
  return guarded([&] {
    frit_token& result = required(token, "token");
    result = required(session, "session").session.sample(generate_options(options).sampling);
  });
}

frit_status frit_session_generate(frit_session* session, const char* prompt, const frit_generate_options* options,
                                  frit_on_text on_text, void* state, frit_generation_report* report) {
  return guarded([&] { generate(session, text_of(prompt, "prompt"), options, on_text, state, report); });
}

frit_status frit_session_chat(frit_session* session, const frit_message* messages, size_t count,
                              const frit_generate_options* options, frit_on_text on_text, void* state,
                              frit_generation_report* report) {
  return guarded([&] { generate(session, messages_from_c(messages, count), options, on_text, state, report); });
}

frit_status frit_session_chat_json(frit_session* session, const char* messages, const frit_generate_options* options,
                                   frit_on_text on_text, void* state, frit_generation_report* report) {
  return guarded(
      [&] { generate(session, parse_messages(text_of(messages, "messages")), options, on_text, state, report); });
}

void frit_session_destroy(frit_session* session) { delete session; }
