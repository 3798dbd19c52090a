#include <atomic>
#include <thread>

#include "passmill/client.h"

namespace passmill {

class Batch::Senders {
 public:
  Senders(Client client, std::vector<v1::CompileRequest> requests, CallOptions options)
      : client_(std::move(client)),
        requests_(std::move(requests)),
        promises_(requests_.size()),
        options_(std::move(options)),
        callers_stop_(std::exchange(options_.stop, stop_.get_token()), [this] { cancel(); }) {
    constexpr size_t kAtOnce = 64;
    for (auto& promise : promises_) answers_.push_back(promise.get_future().share());
    while (threads_.size() < std::min(requests_.size(), kAtOnce)) {
      threads_.emplace_back([this] { send(); });
    }
  }
  Senders(const Senders&) = delete;
  Senders& operator=(const Senders&) = delete;
  ~Senders() { cancel(); }

  [[nodiscard]] const std::vector<Answer>& answers() const { return answers_; }
  void cancel() { stop_.request_stop(); }

 private:
  void send() {
    for (size_t i = next_++; i < requests_.size(); i = next_++) {
      const v1::CompileRequest request = std::move(requests_[i]);
      promises_[i].set_value(client_.compile(request, options_));
    }
  }

  Client client_;
  std::vector<v1::CompileRequest> requests_;
  std::vector<std::promise<absl::StatusOr<v1::CompileResponse>>> promises_;
  std::vector<Answer> answers_;
  std::stop_source stop_;
  CallOptions options_;
  std::stop_callback<std::function<void()>> callers_stop_;
  std::atomic<size_t> next_ = 0;
  std::vector<std::jthread> threads_;
};

Batch::Batch(std::unique_ptr<Senders> senders) : senders_(std::move(senders)) {}
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

const std::vector<Batch::Answer>& Batch::answers() const { return senders_->answers(); }

void Batch::cancel() { senders_->cancel(); }

Batch Client::compileAsync(std::vector<v1::CompileRequest> requests, CallOptions options) {
  return Batch(std::make_unique<Batch::Senders>(*this, std::move(requests), std::move(options)));
}

}  // namespace passmill
