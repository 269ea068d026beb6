// Tokenizers and models.
#include <nanobind/stl/filesystem.h>

#include "interrupts.hpp"
#include "prompts.hpp"

namespace frit::python {
namespace {

using Path = const std::filesystem::path&;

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
  for (const auto& [token, bias] : options.sampling.logit_bias)
    keywords.attr("setdefault")("logit_bias", nb::dict())[nb::int_(token)] = bias;
  add("max_tokens", options.max_tokens, std::nullopt);
  add("stop", options.stop, std::vector<std::string>());
  return keywords;
}

void bind_model(nb::module_& module) {
  const auto load = [](Path source, const std::optional<DeviceLike>& device, std::optional<DTypeLike> dtype,
                       const Watcher& progress, const std::optional<Group>& tensor_parallel,
                       const std::optional<Group>& expert_parallel, bool shared, std::optional<bool> offload,
                       std::optional<int64_t> context) {
    const std::string* id = device ? std::get_if<std::string>(&*device) : nullptr;
    const bool is_auto = id != nullptr ? is_auto_device(*id) : !device && is_auto_device({});
    return Model::load(source, {to_device(device), dtype, interruptible(progress), tensor_parallel, expert_parallel,
                                shared, offload.value_or(is_auto), context});
  };
  const auto score = [](const Model& self, std::string_view text, int64_t window) {
    return perplexity(self, text, window, interruptible()).value;
  };
  nb::class_<Model> model(module, "Model", "A language model's weights. It is immutable, and threads may share it.");
  model
      .def_static("load", load, "source"_a, "device"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
                  "progress"_a = nb::none(), "tensor_parallel"_a = nb::none(), "expert_parallel"_a = nb::none(),
                  "shared"_a = false, "offload"_a = nb::none(), "context"_a = nb::none(), WithoutGil(),
                  "From a GGUF file, a Hugging Face folder or a hub name. `dtype` converts dense weights. "
                  "`progress(task, done, total)` hears of downloads and loading, and may raise to cancel. "
                  "Each rank of the group `tensor_parallel` loads its share of the matrices, and each of "
                  "`expert_parallel` its share of the experts. From then on they all make the same calls. "
                  "With `shared`, the CPU uses dense weights where their file is mapped. "
                  "With `offload`, which the device \"auto\" implies, what the GPU has no room for stays on the CPU. "
                  "It keeps room for a cache of `context` tokens.")
      .def_prop_ro(
          "placement", [](const Model& self) { return self.info().placement; }, "What stayed on the CPU, in words.")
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
  bind_generation(module, model);
  bind_embedding(model);
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_tokenizer(module);
  bind_model(module);
  const auto write_gguf = [](Path source, Path output, const std::string& quant, bool overwrite,
                             const Watcher& progress) {
    convert(source, output, {quant, overwrite, interruptible(progress)});
  };
  module.def("convert", write_gguf, "source"_a, "output"_a, nb::kw_only(), "quant"_a = ConvertOptions().quant,
             "overwrite"_a = false, "progress"_a = nb::none(), WithoutGil(),
             "Write a Hugging Face model or a GGUF file as GGUF: f32, f16, bf16, q8_0, q4_0, q4_k_m, q5_k_m or q6_k.");
}

}  // namespace frit::python
