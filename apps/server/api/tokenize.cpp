// POST /tokenize and /detokenize, which take the parameters of both vLLM and llama-server
#include "server/api/conversation.hpp"

namespace frit::server {
namespace {

std::vector<Token> read_and_encode(const Fields& body, const ServedModel& served) {
  if (!body.take("messages").is_null()) {
    Conversation conversation(body, served);
    conversation.read_openai_chat();
    return conversation.encode();
  }
  // Each spelling has its own server's default.
  const bool is_content = !body.take("content").is_null();
  const EncodeOptions options{
      .add_special = is_content ? body.flag("add_special") : body.flag("add_special_tokens", true),
      .parse_special = body.flag("parse_special", true)};
  return served.model.tokenizer().encode(body.need<std::string>(is_content ? "content" : "prompt"), options);
}

}  // namespace

std::unique_ptr<Response> tokenize(const Call& call) {
  const ServedModel& served = call.model(Ability::any);
  const std::vector<Token> tokens = read_and_encode(call.body, served);
  call.body.finish();
  return json_response({{"tokens", tokens}, {"count", tokens.size()}, {"max_model_len", served.context()}});
}

std::unique_ptr<Response> detokenize(const Call& call) {
  const ServedModel& served = call.model(Ability::any);
  const std::optional<std::vector<Token>> tokens = as_tokens(call.body.take("tokens"));
  if (!tokens) call.body.refuse_value("tokens", "a list of token ids");
  call.body.finish();
  const std::string text = served.model.tokenizer().decode(*tokens);
  return json_response({{"prompt", text}, {"content", text}});
}

}  // namespace frit::server
