// Model.generate and Model.score, sessions and batches.
#include "frit/batch.hpp"
#include "interrupts.hpp"
#include "prompts.hpp"

namespace frit::python {
namespace {

// NOLINTNEXTLINE(performance-unnecessary-value-param): `bind_generate` takes this form.
Generation start(Session& session, const PromptLike& given, GenerateOptions options) {
  const Prompt prompt = to_prompt(given);
  if (prompt.index() == 2) throw nb::type_error("a session takes tokens through `append`, and then a text or messages");
  const ReleasedGil released;
  const auto* text = std::get_if<std::string>(&prompt);
  return text != nullptr ? session.start(*text, options) : session.start(std::get<1>(prompt), options);
}

std::vector<std::string> generate_all(const Model& model, const std::vector<Prompt>& prompts, GenerateOptions& options,
                                      int64_t n) {
  options.n = n;
  const ReleasedGil released;
  return model.generate(prompts, options, interruptible());
}

std::vector<std::string> generate_several(Model& model, const PromptLike& given, GenerateOptions options, int64_t n) {
  // A list is one of prompts if it is empty, or starts with a text or a list.
  const auto* list = std::get_if<Objects>(&given);
  if (list != nullptr && (nb::len(*list) == 0 || nb::isinstance<nb::sequence>((*list)[0]))) throw nb::next_overload();
  return generate_all(model, {to_prompt(given)}, options, n);
}

std::string generate_one(Model& model, const PromptLike& given, GenerateOptions options) {
  return generate_several(model, given, std::move(options), 1)[0];
}

std::vector<std::string> generate_each(Model& model, const PromptsLike& given, GenerateOptions options, int64_t n) {
  return generate_all(model, to_prompts(given), options, n);
}

std::vector<double> score_continuations(
    const Model& model, const PromptOrIds& context,
    const nb::typed<nb::sequence, std::variant<nb::str, nb::typed<nb::sequence, int>>>& continuations) {
  if (nb::isinstance<nb::str>(continuations)) throw nb::type_error("continuations is a str, expected a list of them");
  const Prompt before = to_prompt(context);
  const std::vector<Prompt> after = to_prompts(continuations);
  const ReleasedGil released;
  return model.score(before, after, interruptible());
}

void bind_batch(nb::module_& module) {
  const auto create = [](Batch* self, const Model& model, int64_t sequences, std::optional<int64_t> context,
                         std::optional<DTypeLike> cache_dtype) {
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
  const auto finish = [](const Generation& self) { return name(self.report().finish); };
  nb::class_<Generation>(module, "Generation", "An iterator of text, which is generated as it is asked for.")
      .def("__iter__", [](const Generation& self) { return self; })
      .def("__next__", next, WithoutGil())
      .def_prop_ro(
          "finish", finish, WithoutGil(),
          "Why it ended: end_of_text, max_tokens, stop_string, context_full or cancelled. Before that, not_yet.");

  const auto create = [](Session* self, const Model& model, std::optional<int64_t> context,
                         std::optional<DTypeLike> dtype, const DraftLike& draft) {
    new (self) Session(model, {context, dtype, to_draft(draft)});
  };
  nb::class_<Session> session(module, "Session", "A sequence of tokens, and the KV cache that a model keeps of it.");
  session
      .def("__init__", create, "model"_a, "context"_a = nb::none(), nb::kw_only(), "cache_dtype"_a = nb::none(),
           "draft"_a = nb::none())
      .def(
          "append", [](Session& self, const Ids& ids) { self.append(ids, interruptible()); }, "ids"_a, WithoutGil(),
          "Run the model on more tokens.")
      .def("rewind", &Session::rewind, "n"_a, WithoutGil(), "Take back the last `n` tokens.")
      .def("logits", &Session::logits, WithoutGil(), "float32 [vocabulary], for the token that comes next.")
      .def_prop_ro("tokens", &Session::tokens, WithoutGil())
      .def_prop_ro("context", &Session::context);
  bind_generate(session, "generate", start,
                "Add a text and continue it, or answer a list of messages that is the whole conversation.");
}

}  // namespace

void bind_generation(nb::module_& module, nb::class_<Model>& model) {
  bind_generate(model, "generate", generate_one,
                "Continue a text, or answer a list of messages, with a cache of its own.");
  bind_generate(model, "generate", generate_several, "n"_a, "`n` answers, which share their prompt.");
  bind_generate(model, "generate", generate_each, "n"_a = 1,
                "For each of a list of prompts, which are decoded together.");
  model.def("score", score_continuations, "context"_a, "continuations"_a,
            "The log-likelihood of each continuation after the context, which is read once.");
  bind_session(module);
  bind_batch(module);
}

}  // namespace frit::python
