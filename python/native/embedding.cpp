// Model.embed and Model.rerank
#include "interrupts.hpp"
#include "prompts.hpp"

namespace frit::python {

void bind_embedding(nb::class_<Model>& model) {
  const auto embed = [](const Model& self, const std::variant<std::string, std::vector<EmbedInput>>& texts,
                        const Text& prompt_name, const Text& prompt, const Text& pooling, std::optional<bool> normalize,
                        std::optional<int64_t> dimensions, bool truncate, const Watcher& progress) {
    const EmbedOptions options{prompt_name, prompt, pooling, normalize, dimensions, truncate, interruptible(progress)};
    if (const auto* many = std::get_if<std::vector<EmbedInput>>(&texts)) return self.embed(*many, options).vectors;
    const EmbedInput one = std::get<std::string>(texts);
    return self.embed({&one, 1}, options).vectors.select(0, 0);
  };
  const auto rerank = [](const Model& self, std::string_view query, const std::vector<std::string>& documents,
                         const Text& prompt_name, const Text& prompt, std::optional<bool> sigmoid, bool truncate,
                         const Watcher& progress) {
    return self.rerank(query, documents, {prompt_name, prompt, sigmoid, truncate, interruptible(progress)}).scores;
  };
  model.def_prop_ro("can_generate", [](const Model& self) { return self.info().can_generate; })
      .def_prop_ro("can_embed", [](const Model& self) { return self.info().can_embed; })
      .def_prop_ro("can_rerank", [](const Model& self) { return self.info().can_rerank; })
      .def_prop_ro(
          "max_input_tokens", [](const Model& self) { return self.info().max_input_tokens; },
          "In a text to embed, or in a query and a document together.")
      .def("embed", embed, "texts"_a, nb::kw_only(), "prompt_name"_a = nb::none(), "prompt"_a = nb::none(),
           "pooling"_a = nb::none(), "normalize"_a = nb::none(), "dimensions"_a = nb::none(), "truncate"_a = false,
           "progress"_a = nb::none(), WithoutGil(),
           "float32 [texts, width] for a list of texts or of lists of tokens, and [width] for one text. The model's "
           "files choose the prompt, the pooling and whether to normalise, unless these keywords do. `dimensions` "
           "keeps a vector's first values. A text beyond `max_input_tokens` is an error, unless `truncate` cuts it.")
      .def("rerank", rerank, "query"_a, "documents"_a, nb::kw_only(), "prompt_name"_a = nb::none(),
           "prompt"_a = nb::none(), "sigmoid"_a = nb::none(), "truncate"_a = false, "progress"_a = nb::none(),
           WithoutGil(),
           "float32 [documents]: how well each answers the query. The model's files choose between probabilities and "
           "logits, unless `sigmoid` does. The other keywords are those of `embed`.");
}

}  // namespace frit::python
