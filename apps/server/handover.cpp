#include "server/handover.hpp"

#include <utility>

namespace frit::server {

class Handover::Pending final : public Response {
 public:
  explicit Pending(std::shared_ptr<Handover> handover) : handover_(std::move(handover)) {}
  ~Pending() override { handover_->is_abandoned_ = true; }

  std::optional<Piece> next(const Wake& wake) override {
    const std::lock_guard lock(handover_->mutex_);
    if (handover_->error_) std::rethrow_exception(handover_->error_);
    if (handover_->made_) return handover_->made_->next(wake);
    handover_->wake_ = wake;
    return std::nullopt;
  }

 private:
  std::shared_ptr<Handover> handover_;
};

std::unique_ptr<Response> Handover::response() { return std::make_unique<Pending>(shared_from_this()); }

void Handover::answer(const ServedModels& models, const Progress& progress) {
  std::unique_ptr<Response> made;
  std::exception_ptr error;
  try {
    made = std::exchange(post_, {}).answer(models, progress);
  } catch (...) {
    error = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  made_ = std::move(made);
  error_ = error;
  if (wake_) wake_();
}

}  // namespace frit::server
