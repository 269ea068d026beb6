#include "server/api/generation.hpp"

#include <fmt/core.h>

#include <random>

namespace frit::server {
namespace {

/// It never cancels a request but by being destroyed, which the ranks of a split model do at the same step.
class GenerationResponse final : public Response {
 public:
  GenerationResponse(const Task& task, std::unique_ptr<AnswerWriter> writer)
      : writer_(std::move(writer)),
        answers_per_prompt_(task.options.n),
        allows_several_calls_(task.allows_several_calls) {
    for (const Prompt& prompt : task.prompts) {
      for (const Request& request : task.served.engine->submit(prompt, task.options).choices())
        choices_.push_back({request});
    }
  }

  std::optional<Piece> next(const Wake& wake) override {
    try {
      for (size_t i = 0; i < choices_.size(); ++i) collect(i, wake);
      if (ended_ < choices_.size()) return events(/*is_last=*/false);
      const Json whole = writer_->finish(usage_);
      return writer_->streams() ? events(/*is_last=*/true) : json_piece(whole);
    } catch (const std::exception& thrown) {
      // The engine had accepted the request, so this is not the client's mistake.
      const int status = std::max(ApiError::from(thrown).status, 500);
      if (!has_begun_) throw ApiError(status, thrown.what());
      writer_->fail({status, thrown.what()});
      return events(/*is_last=*/true);
    }
  }

 private:
  struct Choice {
    Request request;
    /// Whether the request has a callback that it has yet to call.
    bool is_watched = false;
    bool has_ended = false;
  };

  void collect(size_t index, const Wake& wake) {
    Choice& choice = choices_[index];
    if (!choice.has_ended && choice.request.is_ready()) {
      choice.is_watched = false;
      Answer part = choice.request.next().value();
      if (!allows_several_calls_ && !part.tool_calls.empty()) {
        part.tool_calls.resize(1);
        part.finish = Finish::end_of_text;
      }
      choice.has_ended = part.finish != Finish::not_yet;
      if (choice.has_ended) count(index, part.usage);
      writer_->add(index, choice.request, part);
    }
    if (!choice.has_ended && !std::exchange(choice.is_watched, true)) choice.request.when_ready(wake);
  }

  /// A prompt counts once, however many answers it has.
  void count(size_t index, const Usage& usage) {
    ++ended_;
    usage_.generated_tokens += usage.generated_tokens;
    if (index % answers_per_prompt_ != 0) return;
    usage_.prompt_tokens += usage.prompt_tokens;
    usage_.cached_tokens += usage.cached_tokens;
  }

  std::optional<Piece> events(bool is_last) {
    Piece piece{.body = writer_->take_events(), .is_last = is_last};
    if (piece.body.empty() && !is_last) return std::nullopt;
    if (std::exchange(has_begun_, true)) return piece;
    piece.content_type = kEventStream;
    // Otherwise nginx would hold the events back.
    piece.headers = {{"X-Accel-Buffering", "no"}};
    return piece;
  }

  std::unique_ptr<AnswerWriter> writer_;
  size_t answers_per_prompt_;
  bool allows_several_calls_;
  std::vector<Choice> choices_;
  size_t ended_ = 0;
  Usage usage_;
  bool has_begun_ = false;
};

}  // namespace

void AnswerWriter::send_data(std::string_view data) {
  if (streams_) events_.append("data: ").append(data).append("\n\n");
}

void AnswerWriter::send_event(const Json& event) {
  if (!streams_) return;
  events_ += fmt::format("event: {}\n", event.at("type").get_ref<const std::string&>());
  send_data(to_text(event));
}

std::unique_ptr<Response> generate(const Task& task, std::unique_ptr<AnswerWriter> writer) {
  task.body.finish();
  return std::make_unique<GenerationResponse>(task, std::move(writer));
}

std::string new_id(std::string_view prefix) {
  thread_local std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}{:08x}", prefix, random(), random(), random(), random());
}

}  // namespace frit::server
