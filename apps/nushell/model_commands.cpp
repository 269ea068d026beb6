// The commands that run a model.
#include <charconv>

#include "command.hpp"
#include "frit/session.hpp"

namespace frit::nu {
namespace {

std::optional<int64_t> integer_flag(const Invocation& call, const std::string& name) {
  return call.flag(name) ? std::optional(integer_in(call.flag(name), "--" + name)) : std::nullopt;
}

std::optional<std::string> text_flag(const Invocation& call, const std::string& name) {
  return call.flag(name) ? std::optional(text_in(call.flag(name), "--" + name)) : std::nullopt;
}

/// A record, or text that is JSON already.
std::optional<std::string> json_flag(const Invocation& call, const std::string& name) {
  return call.flag(name).tag() == "Record" ? json_of(call.flag(name), "--" + name) : text_flag(call, name);
}

Progress until_interrupted(const Invocation& call) {
  return [&call](auto&&...) { return call.plugin.engine.interrupts() == call.interrupts; };
}

Model load_model(const Invocation& call) {
  const std::string named = text_in(call.argument(0), "the model");
  const std::filesystem::path path = call.resolve(named);
  std::error_code ignored;
  return Model::load(exists(path, ignored) ? path.string() : named, {.device = call.device_for(DType::f32),
                                                                     .dtype = call.dtype(),
                                                                     .progress = until_interrupted(call),
                                                                     .offload = is_auto_device(call.device_name())});
}

std::vector<std::pair<Token, double>> biases_in(Node value) {
  if (value.tag() != "Record") refuse("--logit-bias is {}, expected a record such as {{13: -5}}", described(value));
  const Node record = content(value);
  std::vector<std::pair<Token, double>> biases;
  for (size_t i = 0; i < record.size(); ++i) {
    const std::string_view key = record.key_at(i);
    Token id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size())
      refuse("--logit-bias has '{}', expected a token's id", key);
    const std::optional<Scalar> bias = number_in(record.at(i));
    if (!bias) refuse("--logit-bias has {} for token {}, expected a number", described(record.at(i)), id);
    biases.emplace_back(id, bias->real());
  }
  return biases;
}

Sampling sampling_of(const Invocation& call) {
  Sampling sampling{.top_k = integer_flag(call, "top-k").value_or(0), .seed = integer_flag(call, "seed")};
  const auto read = [&](const char* name, double& value) { value = number_in(call.flag(name)).value_or(value).real(); };
  read("temperature", sampling.temperature);
  read("top-p", sampling.top_p);
  read("min-p", sampling.min_p);
  read("repetition-penalty", sampling.repetition_penalty);
  read("presence-penalty", sampling.presence_penalty);
  read("frequency-penalty", sampling.frequency_penalty);
  if (call.flag("logit-bias")) sampling.logit_bias = biases_in(call.flag("logit-bias"));
  return sampling;
}

std::vector<std::string> stops_in(Node value) {
  if (value.tag() == "Int") return {std::to_string(content(value).integer())};  // Nu does not know that `5` is text.
  return value ? texts_in(value, "--stop") : std::vector<std::string>();
}

GenerateOptions options_of(const Invocation& call) {
  return {.max_tokens = integer_flag(call, "max-tokens"),
          .sampling = sampling_of(call),
          .stop = stops_in(call.flag("stop")),
          .chat_format = text_flag(call, "chat-format").value_or(""),
          .template_args = json_flag(call, "template-args").value_or(""),
          .json_schema = json_flag(call, "schema"),
          .regex = text_flag(call, "regex"),
          .grammar = text_flag(call, "grammar"),
          .n = integer_flag(call, "answers").value_or(1),
          .ignore_end_tokens = call.is_set("ignore-end-tokens")};
}

/// What was piped in to `generate`.
struct Prompts {
  std::vector<Prompt> all;
  /// Whether they came as a list, so that the answers go as one.
  bool is_list = false;
};

Prompts piped_prompts(const Invocation& call) {
  const auto conversation = [](const std::string& json) { return Prompt(parse_messages(json)); };
  if (const std::optional<std::string> text = call.input_bytes()) return {{*text}};
  const bool is_one_message = call.input().tag() == "Record";
  if (!is_one_message && !call.input_is_list())
    refuse("pipe in the prompt: a text, a table of messages with a role and a content, or a list of either");
  const std::vector<Node> items = is_one_message ? std::vector{call.input()} : call.input_items();
  if (!items.empty() && items[0].tag() == "Record") {
    std::string messages;
    for (const Node item : items) messages += (messages.empty() ? "[" : ",") + json_of(item, "a message");
    return {{conversation(messages + "]")}};
  }
  Prompts prompts{.all = {}, .is_list = true};
  for (const Node item : items) {
    const std::string what = fmt::format("prompt {}", prompts.all.size());
    prompts.all.push_back(item.tag() == "List" ? conversation(json_of(item, what)) : Prompt(text_in(item, what)));
  }
  return prompts;
}

/// A text becomes the user's message, if the model or a flag says how to chat.
void apply_chat_flags(Prompt& prompt, const Invocation& call, const Model& model) {
  const std::optional<std::string> system = text_flag(call, "system");
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    if (call.is_set("raw") || !(system || call.flag("chat-format") || model.tokenizer().has_chat_format())) return;
    prompt = std::vector<frit::Message>{{"user", *text}};
  } else if (call.is_set("raw")) {
    refuse("--raw continues a text, but a conversation was piped in");
  }
  auto& messages = std::get<std::vector<frit::Message>>(prompt);
  if (system) messages.insert(messages.begin(), {"system", *system});
}

/// The response waits for the first piece, so that a faulty model or prompt is this command's error.
void stream_answer(const Invocation& call, const Model& model, const Prompt& prompt, const GenerateOptions& options) {
  Engine& engine = call.plugin.engine;
  const Progress progress = until_interrupted(call);
  Session session(model, {.context = integer_flag(call, "context")});
  const auto* text = std::get_if<std::string>(&prompt);
  Generation generation = text != nullptr ? session.start(*text, options)
                                          : session.start(std::get<std::vector<frit::Message>>(prompt), options);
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

void generate(const Invocation& call) {
  GenerateOptions options = options_of(call);
  Prompts prompts = piped_prompts(call);
  const Model model = load_model(call);
  for (Prompt& prompt : prompts.all) apply_chat_flags(prompt, call, model);
  if (!prompts.is_list && !call.flag("answers")) return stream_answer(call, model, prompts.all[0], options);
  options.context = integer_flag(call, "context");
  std::vector<Packed> answers;
  for (const std::string& answer : model.generate(prompts.all, options, until_interrupted(call))) {
    answers.push_back(call.values.text(answer));
  }
  call.plugin.engine.respond(call.id, value_response(call.values.list(answers)));
}

Packed embed(const Invocation& call) {
  const std::optional<std::string> only = call.input_bytes();
  if (!only && !call.input_is_list()) refuse("pipe in a text, or a list of them");
  std::vector<EmbedInput> texts;
  if (only) {
    texts.emplace_back(*only);
  } else {
    for (const Node item : call.input_items()) texts.emplace_back(text_in(item, fmt::format("item {}", texts.size())));
  }
  const bool says_normalize = std::ranges::count(call.flag_names(), "normalize") > 0;
  const EmbedOptions options{.prompt_name = text_flag(call, "prompt-name"),
                             .prompt = text_flag(call, "prompt"),
                             .pooling = text_flag(call, "pooling"),
                             .normalize = says_normalize ? std::optional(call.is_set("normalize")) : std::nullopt,
                             .dimensions = integer_flag(call, "dimensions"),
                             .truncate = call.is_set("truncate"),
                             .progress = until_interrupted(call)};
  const Tensor vectors = load_model(call).embed(texts, options).vectors;
  return call.result(only ? vectors.select(0, 0) : vectors);
}

}  // namespace

std::vector<Command> model_commands() {
  const Parameter model{"model", "Filepath", "A GGUF file, a Hugging Face folder or a hub name"};
  const Parameter dtype{"dtype", "String", "Convert dense weights to f32, f16 or bf16"};
  return {
      {.name = "generate",
       .description = "Stream a language model's answer to the text or the table of messages that is piped in.\n\n"
                      "A list of those is answered all together, and gives a list of texts.",
       .required = {model},
       .flags = {device_flag(),
                 dtype,
                 {"max-tokens", "Int", "Stop after this many", 'n'},
                 {"raw", "", "Continue the text, without the chat format"},
                 {"system", "String", "The system message"},
                 {"chat-format", "String", "chatml, llama2, llama3, mistral or zephyr, in place of the model's own"},
                 {"template-args", "Any", "A record of further variables for the chat template"},
                 {"stop", "Any", "Stop before this text, or any of a list"},
                 {"ignore-end-tokens", "", "Go on where the model would end its text"},
                 {"context", "Int", "In tokens. The default is the model's own, as far as memory allows"},
                 {"schema", "Any", "The JSON schema that the answer follows, as a record or as text"},
                 {"regex", "String", "The regular expression that the answer matches"},
                 {"grammar", "String", "The grammar, in GBNF, that the answer follows"},
                 {"answers", "Int", "Give a list, with this many answers to each prompt"},
                 {"temperature", "Number", "The default, 0, picks the likeliest token"},
                 {"top-k", "Int", "Pick among this many tokens"},
                 {"top-p", "Number", "Pick among the tokens that make up this probability"},
                 {"min-p", "Number", "Pick among the tokens that have this share of the likeliest one's probability"},
                 {"repetition-penalty", "Number", "Above 1, tokens that the text already has are less likely"},
                 {"presence-penalty", "Number", "Taken off the logit of each token that the answer has"},
                 {"frequency-penalty", "Number", "Likewise, for each time that it has it"},
                 {"logit-bias", "Any", "A record of token ids, and what to add to their logits"},
                 {"seed", "Int", "For a run that can be repeated"}},
       .examples = {{"Continue a text", "'Once upon a time' | frit generate model.gguf --raw -n 8"},
                    {"Several at once", "[Red Blue] | frit generate model.gguf --raw -n 8"},
                    {"A conversation",
                     "[{role: user, content: Hello}] | frit generate model.gguf --chat-format chatml -n 8"}},
       .stream = generate},
      {.name = "embed",
       .description = "Give a vector for the text that is piped in, or a matrix with a row for each text of a list.\n\n"
                      "What is left out follows the model's files.",
       .required = {model},
       .flags = {device_flag(),
                 dtype,
                 {"prompt-name", "String", "Which of the model's prompts goes before each text, such as query"},
                 {"prompt", "String", "What goes before each text"},
                 {"pooling", "String", "mean, cls, max or lasttoken"},
                 {"normalize", "", "Scale each vector to length 1"},
                 {"dimensions", "Int", "Keep only this many of a vector's first values"},
                 {"truncate", "", "Cut a text that is longer than the model's limit"}},
       .examples = {{"Two vectors", "[cat dog] | frit embed model.gguf --pooling mean"}},
       .run = embed},
  };
}

}  // namespace frit::nu
