// frit generate
#include "command.hpp"
#include "frit/session.hpp"

namespace frit::nu {
namespace {

GenerateOptions options_of(const Invocation& call) {
  const auto number = [&](const char* name, Scalar usual) { return number_in(call.flag(name)).value_or(usual); };
  GenerateOptions options{.sampling = {.temperature = number("temperature", 0).real(),
                                       .top_k = number("top-k", 0).integer(),
                                       .top_p = number("top-p", 1).real()}};
  if (call.flag("seed")) options.sampling.seed = number("seed", 0).integer();
  if (call.flag("max-tokens")) options.max_tokens = number("max-tokens", 0).integer();
  if (call.flag("stop")) options.stop = {text_in(call.flag("stop"), "--stop")};
  return options;
}

Generation start(const Invocation& call, const Progress& progress) {
  const std::optional<std::string> prompt = call.input_bytes();
  if (!prompt) refuse("pipe in the prompt, as text");
  const std::string named = text_in(call.argument(0), "the model");
  const std::filesystem::path path = call.resolve(named);
  std::error_code ignored;
  const Model model = Model::load(exists(path, ignored) ? path.string() : named,
                                  {.device = call.device_for(DType::f32), .dtype = call.dtype(), .progress = progress});
  Session session(model, {.context = call.flag("context") ? std::optional(integer_in(call.flag("context"), "--context"))
                                                          : std::nullopt});
  std::vector<frit::Message> messages{{"user", *prompt}};
  if (call.flag("system")) messages.insert(messages.begin(), {"system", text_in(call.flag("system"), "--system")});
  const bool chats = !call.is_set("raw") && (model.tokenizer().has_chat_format() || messages.size() > 1);
  return chats ? session.start(messages, options_of(call)) : session.start(*prompt, options_of(call));
}

/// The response waits for the first piece, so that a faulty model or prompt is this command's error.
void generate(const Invocation& call) {
  Engine& engine = call.plugin.engine;
  const Progress progress = [&](auto&&...) { return engine.interrupts() == call.interrupts; };
  Generation generation = start(call, progress);
  std::optional<std::string> piece = generation.next(progress);
  const int64_t stream = engine.open_stream();
  const Packed header =
      Packed::map({{"id", stream}, {"span", call.head.packed()}, {"type", "String"}, {"metadata", Packed()}});
  engine.respond(call.id, tagged("PipelineData", tagged("ByteStream", header)));
  const auto send = [&](const char* outcome, Packed what) {
    return engine.send_data(stream, tagged("Raw", tagged(outcome, std::move(what))), call.interrupts);
  };
  try {
    while (piece && (piece->empty() || send("Ok", Packed::binary(*piece)))) piece = generation.next(progress);
  } catch (const std::exception& error) {
    send("Err", labelled_error(error.what(), call.head));
  }
  engine.end_stream(stream);
}

}  // namespace

Command generate_command() {
  return {.name = "generate",
          .description = "Stream a language model's answer to the prompt that is piped in.",
          .required = {{"model", "Filepath", "A GGUF file, a Hugging Face folder or a hub name"}},
          .flags = {device_flag(),
                    {"dtype", "String", "Convert dense weights to f32, f16 or bf16"},
                    {"max-tokens", "Int", "Stop after this many", 'n'},
                    {"raw", "", "Continue the text, without the chat format"},
                    {"system", "String", "The system message"},
                    {"stop", "String", "Stop before this text"},
                    {"context", "Int", "In tokens. The default is the model's own, as far as memory allows"},
                    {"temperature", "Number", "The default, 0, picks the likeliest token"},
                    {"top-k", "Int", "Pick among this many tokens"},
                    {"top-p", "Number", "Pick among the tokens that make up this probability"},
                    {"seed", "Int", "For a run that can be repeated"}},
          .examples = {{"Continue a text", "'Once upon a time' | frit generate model.gguf --raw -n 8"}},
          .stream = generate};
}

}  // namespace frit::nu
