// Tokenizers, models and sessions.
#include <nanobind/stl/filesystem.h>

#include "bindings.hpp"
#include "frit/batch.hpp"
#include "interrupts.hpp"

namespace frit::python {
namespace {

using Ids = std::vector<Token>;
using Text = std::optional<std::string>;
using Members = nb::typed<nb::mapping, nb::str, nb::any>;
using Objects = nb::typed<nb::sequence, Members>;
using PromptLike = std::variant<nb::str, Objects>;
using PromptsLike = nb::typed<nb::sequence, PromptLike>;
using Stops = std::optional<std::variant<std::string, std::vector<std::string>>>;
using Path = const std::filesystem::path&;

// These need the GIL.

std::string string_of(const nb::object& encoded) {
  const auto bytes = nb::cast<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

std::string json_of(nb::handle value) { return string_of(python_function("frit._messages", "to_json")(value)); }

ChatOptions chat_options(const std::optional<Objects>& tools, const std::optional<Members>& template_args,
                         const Text& format, const Text& source) {
  return {format.value_or(""), source.value_or(""), tools ? json_of(*tools) : "",
          template_args ? json_of(*template_args) : ""};
}

Prompt to_prompt(nb::handle given) {
  if (nb::isinstance<nb::str>(given)) return string_of(given.attr("encode")());
  return parse_messages(json_of(given));
}

/// A list is one of prompts if it is empty, or starts with a text or a list.
Prompt converted(const PromptLike& given, bool has_overload_for_lists) {
  const nb::handle prompt = std::visit([](nb::handle each) { return each; }, given);
  if (has_overload_for_lists && given.index() == 1 && (nb::len(prompt) == 0 || nb::isinstance<nb::sequence>(prompt[0])))
    throw nb::next_overload();
  return to_prompt(prompt);
}

std::vector<Prompt> converted(const PromptsLike& given, bool /*has_overload_for_lists*/) {
  std::vector<Prompt> prompts;
  for (const nb::handle each : given) prompts.push_back(to_prompt(each));
  return prompts;
}

Generation start(Session& session, const Prompt& prompt, const GenerateOptions& options) {
  const auto* text = std::get_if<std::string>(&prompt);
  return text != nullptr ? session.start(*text, options) : session.start(std::get<1>(prompt), options);
}

std::string generate_text(Model& model, const Prompt& prompt, const GenerateOptions& options) {
  Session session(model);
  Generation generation = start(session, prompt, options);
  const Progress check = interruptible();
  std::string text;
  while (const auto piece = generation.next(check)) {
    text += *piece;
    check("", 0, 0);
  }
  return text;
}

std::vector<std::string> generate_texts(Model& model, const std::vector<Prompt>& prompts,
                                        const GenerateOptions& options) {
  return model.generate(prompts, options, interruptible());
}

/// All `generate` methods take the same keywords.
template <class Given, class Owner, class Result, class Asked>
void bind_generate(nb::class_<Owner>& owner, Result (*generate)(Owner&, const Asked&, const GenerateOptions&),
                   const char* doc) {
  const auto method = [generate](Owner& self, const Given& prompt, std::optional<int64_t> max_tokens, const Stops& stop,
                                 double temperature, int64_t top_k, double top_p, double min_p,
                                 double repetition_penalty, std::optional<int64_t> seed,
                                 const std::optional<Objects>& tools, const std::optional<Members>& template_args,
                                 const Text& chat_format, const Text& chat_template) {
    const Asked asked = converted(prompt, std::is_same_v<Owner, Model>);
    GenerateOptions options{max_tokens, {temperature, top_k, top_p, min_p, repetition_penalty, seed}};
    if (stop) options.stop = stop->index() == 0 ? std::vector{std::get<0>(*stop)} : std::get<1>(*stop);
    const ChatOptions chat = chat_options(tools, template_args, chat_format, chat_template);
    std::tie(options.chat_format, options.chat_template, options.tools, options.template_args) =
        std::tie(chat.chat_format, chat.chat_template, chat.tools, chat.template_args);
    const ReleasedGil released;
    return generate(self, asked, options);
  };
  const Sampling usual;
  owner.def("generate", method, "prompt"_a, nb::kw_only(), "max_tokens"_a = nb::none(), "stop"_a = nb::none(),
            "temperature"_a = usual.temperature, "top_k"_a = usual.top_k, "top_p"_a = usual.top_p,
            "min_p"_a = usual.min_p, "repetition_penalty"_a = usual.repetition_penalty, "seed"_a = nb::none(),
            "tools"_a = nb::none(), "template_args"_a = nb::none(), "chat_format"_a = nb::none(),
            "chat_template"_a = nb::none(), doc);
}

template <class Result>
void bind_chat(nb::class_<Tokenizer>& owner, const char* name,
               Result (Tokenizer::*write)(std::span<const Message>, const ChatOptions&) const, const char* doc) {
  const auto method = [write](const Tokenizer& self, const Objects& given, const std::optional<Objects>& tools,
                              const std::optional<Members>& template_args, const Text& chat_format,
                              const Text& chat_template) {
    const std::vector<Message> messages = parse_messages(json_of(given));
    const ChatOptions options = chat_options(tools, template_args, chat_format, chat_template);
    const ReleasedGil released;
    return (self.*write)(messages, options);
  };
  owner.def(name, method, "messages"_a, "tools"_a = nb::none(), "template_args"_a = nb::none(), nb::kw_only(),
            "chat_format"_a = nb::none(), "chat_template"_a = nb::none(), doc);
}

void bind_tokenizer(nb::module_& module) {
  const auto load = [](Path source, const Watcher& progress) {
    return Tokenizer::load(source, interruptible(progress));
  };
  const auto encode = [](const Tokenizer& self, std::string_view text, bool add_special, bool parse_special) {
    return self.encode(text, {add_special, parse_special});
  };
  const auto token_bytes = [](const Tokenizer& self, Token id) {
    const std::string_view piece = self.token_bytes(id);
    return nb::bytes(piece.data(), piece.size());
  };
  const auto chat_template = [](const Tokenizer& self) {
    return self.chat_template().empty() ? std::nullopt : std::optional(self.chat_template());
  };
  nb::class_<Tokenizer> tokenizer(module, "Tokenizer", "Text to tokens and back.");
  tokenizer
      .def_static("load", load, "source"_a, nb::kw_only(), "progress"_a = nb::none(), WithoutGil(),
                  "From a GGUF file, a tokenizer.json, a Hugging Face folder or a hub name.")
      .def("encode", encode, "text"_a, nb::kw_only(), "add_special"_a = false, "parse_special"_a = true, WithoutGil(),
           "`add_special` starts with the beginning-of-text token, if the model wants one. `parse_special` turns the "
           "text of a control token into that token.")
      .def(
          "decode", [](const Tokenizer& self, const Ids& ids) { return self.decode(ids); }, "ids"_a)
      .def("token_bytes", token_bytes, "id"_a, "What a token stands for. It need not be whole characters.")
      .def_prop_ro("end_tokens", &Tokenizer::end_tokens, "Those that end a text or a turn.")
      .def_prop_ro("chat_template", chat_template, "The model's default template, in Jinja.")
      .def("__len__", &Tokenizer::size);
  bind_chat(tokenizer, "render_chat", &Tokenizer::render_chat,
            "Messages in OpenAI's form as the model's template writes them, up to the answer. A last message from the "
            "assistant is left open.");
  bind_chat(tokenizer, "encode_chat", &Tokenizer::encode_chat,
            "The tokens of `render_chat`. Control tokens in messages, tools and `template_args` stay text.");
}

nb::typed<nb::dict, nb::str, nb::any> generation_keywords(const Model& model) {
  const auto& [options, unsupported] = model.generation_defaults();
  if (!unsupported.empty())
    throw Error(ErrorKind::value, "the model's files ask for " + unsupported[0] + ", which is not supported");
  nb::dict keywords;
  const auto add = [&](const char* name, const auto& value, const auto& usual) {
    if (value != usual) keywords[name] = value;
  };
  const Sampling greedy;
  add("temperature", options.sampling.temperature, greedy.temperature);
  add("top_k", options.sampling.top_k, greedy.top_k);
  add("top_p", options.sampling.top_p, greedy.top_p);
  add("min_p", options.sampling.min_p, greedy.min_p);
  add("repetition_penalty", options.sampling.repetition_penalty, greedy.repetition_penalty);
  add("max_tokens", options.max_tokens, std::nullopt);
  add("stop", options.stop, std::vector<std::string>());
  return keywords;
}

void bind_model(nb::module_& module) {
  const auto load = [](Path source, const std::optional<DeviceLike>& device, std::optional<DType> dtype,
                       const Watcher& progress, const std::optional<Group>& tensor_parallel,
                       const std::optional<Group>& expert_parallel, bool shared) {
    return Model::load(source,
                       {to_device(device), dtype, interruptible(progress), tensor_parallel, expert_parallel, shared});
  };
  const auto score = [](const Model& self, std::string_view text, int64_t window) {
    return perplexity(self, text, window, interruptible()).value;
  };
  nb::class_<Model> model(module, "Model", "A language model's weights. It is immutable, and threads may share it.");
  model
      .def_static("load", load, "source"_a, "device"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
                  "progress"_a = nb::none(), "tensor_parallel"_a = nb::none(), "expert_parallel"_a = nb::none(),
                  "shared"_a = false, WithoutGil(),
                  "From a GGUF file, a Hugging Face folder or a hub name. `dtype` converts dense weights. "
                  "`progress(task, done, total)` hears of downloads and loading, and may raise to cancel. "
                  "Each rank of the group `tensor_parallel` loads its share of the matrices, and each of "
                  "`expert_parallel` its share of the experts. From then on they all make the same calls. "
                  "With `shared`, the CPU uses dense weights where their file is mapped.")
      .def_prop_ro(
          "weight_bytes", [](const Model& self) { return self.info().weight_bytes; }, "Those that this process holds.")
      .def_prop_ro("architecture", [](const Model& self) { return self.info().architecture; })
      .def_prop_ro("vocabulary", [](const Model& self) { return self.info().vocabulary; })
      .def_prop_ro("context", [](const Model& self) { return self.info().context; })
      .def_prop_ro("parameters", [](const Model& self) { return self.info().parameters; })
      .def_prop_ro("device", &Model::device)
      .def_prop_ro(
          "generation_defaults", generation_keywords,
          "The keywords of `generate` that the model's files recommend. `generate` uses them only if they are passed.")
      .def_prop_ro("tokenizer", [](const Model& self) { return self.tokenizer(); })
      .def(
          "logits", [](const Model& self, const Ids& ids) { return self.logits(ids, interruptible()); }, "ids"_a,
          WithoutGil(), "float32 [tokens, vocabulary], from an empty cache.")
      .def("perplexity", score, "text"_a, nb::kw_only(), "window"_a = 512, WithoutGil(),
           "Over the second half of each whole window of the text.");
  bind_generate<PromptLike>(model, generate_text,
                            "Continue a text, or answer a list of messages, in a session of its own.");
  bind_generate<PromptsLike>(model, generate_texts, "For each of a list of prompts, which are decoded together.");
}

void bind_batch(nb::module_& module) {
  const auto create = [](Batch* self, const Model& model, int64_t sequences, std::optional<int64_t> context,
                         std::optional<DType> cache_dtype) {
    new (self) Batch(model, sequences, {context, cache_dtype});
  };
  const auto append = [](Batch& self, int64_t sequence, const Ids& ids) {
    return self.append(sequence, ids, interruptible());
  };
  const auto step = [](Batch& self, const std::vector<int64_t>& sequences, const Ids& ids) {
    return self.step(sequences, ids);
  };
  nb::class_<Batch>(module, "Batch", "Several sequences in one paged cache.")
      .def("__init__", create, "model"_a, "sequences"_a, "context"_a = nb::none(), nb::kw_only(),
           "cache_dtype"_a = nb::none())
      .def("append", append, "sequence"_a, "ids"_a, WithoutGil(),
           "Add tokens to one sequence. It gives the logits after the last.")
      .def("step", step, "sequences"_a, "ids"_a, WithoutGil(),
           "Add a token to each of these sequences, reading the weights once. It gives the logits after each.")
      .def("rewind", &Batch::rewind, "sequence"_a, "count"_a, WithoutGil())
      .def("length", &Batch::length, "sequence"_a, WithoutGil());
}

void bind_session(nb::module_& module) {
  const auto next = [](Generation& self) {
    const Progress check = interruptible();
    check("", 0, 0);  // A loop in C, such as that of str.join, would not.
    std::optional<std::string> text = self.next(check);
    if (!text) throw nb::stop_iteration();
    return *text;
  };
  const auto finish = [](const Generation& self) {
    constexpr std::array kNames{"not_yet", "end_of_text", "max_tokens", "stop_string", "context_full", "cancelled"};
    return kNames[static_cast<size_t>(self.report().finish)];
  };
  nb::class_<Generation>(module, "Generation", "An iterator of text, which is generated as it is asked for.")
      .def("__iter__", [](const Generation& self) { return self; })
      .def("__next__", next, WithoutGil())
      .def_prop_ro(
          "finish", finish, WithoutGil(),
          "Why it ended: end_of_text, max_tokens, stop_string, context_full or cancelled. Before that, not_yet.");

  const auto create = [](Session* self, const Model& model, std::optional<int64_t> context,
                         std::optional<DType> dtype) {
    new (self) Session(model, {context, dtype});
  };
  nb::class_<Session> session(module, "Session", "A sequence of tokens, and the KV cache that a model keeps of it.");
  session.def("__init__", create, "model"_a, "context"_a = nb::none(), nb::kw_only(), "cache_dtype"_a = nb::none())
      .def(
          "append", [](Session& self, const Ids& ids) { self.append(ids, interruptible()); }, "ids"_a, WithoutGil(),
          "Run the model on more tokens.")
      .def("rewind", &Session::rewind, "n"_a, WithoutGil(), "Take back the last `n` tokens.")
      .def("logits", &Session::logits, WithoutGil(), "float32 [vocabulary], for the token that comes next.")
      .def_prop_ro("tokens", &Session::tokens, WithoutGil())
      .def_prop_ro("context", &Session::context);
  bind_generate<PromptLike>(session, start,
                            "Add a text and continue it, or answer a list of messages that is the whole conversation.");
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_tokenizer(module);
  bind_model(module);
  bind_session(module);
  bind_batch(module);
  const auto write_gguf = [](Path source, Path output, const std::string& quant, bool overwrite,
                             const Watcher& progress) {
    convert(source, output, {quant, overwrite, interruptible(progress)});
  };
  module.def("convert", write_gguf, "source"_a, "output"_a, nb::kw_only(), "quant"_a = ConvertOptions().quant,
             "overwrite"_a = false, "progress"_a = nb::none(), WithoutGil(),
             "Write a Hugging Face model or a GGUF file as GGUF: f32, f16, bf16, q8_0, q4_0, q4_k_m, q5_k_m or q6_k.");
}

}  // namespace frit::python
