// OpenAI's POST /v1/embeddings, and /v1/rerank as Cohere and Jina have it
#include <fmt/core.h>

#include <bit>
#include <boost/beast/core/detail/base64.hpp>
#include <numeric>

#include "server/api/generation.hpp"

namespace frit::server {
namespace {

constexpr int64_t kMostInputs = 2048;

std::string as_base64(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(values.size_bytes()), '\0');
  base64::encode(text.data(), values.data(), values.size_bytes());
  return text;
}

/// The options that embedding and reranking have alike.
template <class Options>
Options read_input_options(const Call& call) {
  call.body.ignore({"user"});
  return {.prompt_name = call.body.get<std::string>("prompt_name"),
          .truncate = call.body.flag("truncate"),
          .progress = call.progress};
}

/// Each is a string, or an object with a `text`.
std::vector<std::string> read_documents(const Fields& body) {
  const Json& given = body.take("documents");
  if (!given.is_array() || given.empty() || std::ssize(given) > kMostInputs)
    body.refuse_value("documents", fmt::format("a list of 1 to {} texts", kMostInputs));
  if (!given.front().is_object()) return body.strings("documents");
  std::vector<std::string> texts;
  for (const Fields& document : body.objects("documents")) texts.push_back(document.need<std::string>("text"));
  return texts;
}

}  // namespace

std::unique_ptr<Response> create_embeddings(const Call& call) {
  const Fields& body = call.body;
  const ServedModel& served = call.model(Ability::embed);
  const std::vector<EmbedInput> inputs = read_inputs(body, "input", kMostInputs);
  const bool is_base64 = body.one_of("encoding_format", {"float", "base64"}) == "base64";
  auto options = read_input_options<EmbedOptions>(call);
  options.dimensions = body.get<int64_t>("dimensions");
  body.finish();

  const auto [vectors, tokens] = served.model.embed(inputs, options);
  const std::vector<float> values = vectors.to_vector<float>();
  const size_t width = vectors.size(1);
  Json response{
      {"object", "list"}, {"model", served.name}, {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::span row = std::span(values).subspan(i * width, width);
    Json embedding = is_base64 ? Json(as_base64(row)) : Json(std::vector(row.begin(), row.end()));
    response["data"].push_back({{"object", "embedding"}, {"index", i}, {"embedding", std::move(embedding)}});
  }
  return json_response(response);
}

std::unique_ptr<Response> rerank(const Call& call) {
  const Fields& body = call.body;
  const ServedModel& served = call.model(Ability::rerank);
  const auto query = body.need<std::string>("query");
  const std::vector<std::string> documents = read_documents(body);
  const auto wanted = static_cast<size_t>(body.get_within<int64_t>("top_n", 1, INT32_MAX).value_or(kMostInputs));
  const bool returns_documents = body.flag("return_documents", true);
  const bool is_raw = body.flag("raw_scores");
  auto options = read_input_options<RerankOptions>(call);
  // Probabilities near 1 would tie.
  options.sigmoid = false;
  body.finish();

  const Relevance relevance = served.model.rerank(query, documents, options);
  const std::vector<double> logits = relevance.scores.to_vector<double>();
  std::vector<size_t> order(documents.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  order.resize(std::min(order.size(), wanted));
  Json response{{"id", new_id("rerank-")}, {"model", served.name}, {"usage", {{"total_tokens", relevance.tokens}}}};
  for (const size_t i : order) {
    response["results"].push_back(
        {{"index", i}, {"relevance_score", is_raw ? logits[i] : 1 / (1 + std::exp(-logits[i]))}});
    if (returns_documents) response["results"].back()["document"]["text"] = documents[i];
  }
  return json_response(response);
}

}  // namespace frit::server
