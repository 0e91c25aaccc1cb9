#pragma once

#include <coroutine>
#include <optional>
#include <utility>
#include <variant>

#include "core/optimizer.hpp"
#include "core/own_requests.hpp"

// The verifier is an ask-and-tell state machine that is written as coroutines. Its state is the
// answers that it has had: told those again, it comes to the same place.

namespace wolfepack::verify {

/// A coroutine that begins when it is awaited.
template <class T = std::monostate>
class [[nodiscard]] Async {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;
  struct Return : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle own) noexcept { return own.promise().caller; }
  };
  struct promise_type {
    std::optional<T> result = std::nullopt;
    std::coroutine_handle<> caller = std::noop_coroutine();

    promise_type() = default;
    Async get_return_object() { return Async(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    Return final_suspend() noexcept { return {}; }
    void return_value(T value) { result = std::move(value); }
    void unhandled_exception() { throw; }
  };

  Async(Async&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Async() {
    if (handle_) handle_.destroy();
  }

  /// For the outermost one, which nothing awaits.
  void begin() { handle_.resume(); }
  std::optional<T>& result() { return handle_.promise().result; }

  bool await_ready() const { return false; }
  Handle await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() { return std::move(*result()); }

 private:
  explicit Async(Handle handle) : handle_(handle) {}

  Handle handle_;
};

/// Carries queries out of a coroutine, and answers in.
class Dialogue {
 public:
  explicit Dialogue(bool keeps_answers) : keeps_answers_(keeps_answers) {}

  struct Asking : std::suspend_always {
    Dialogue* dialogue;
    void await_suspend(std::coroutine_handle<> asker) const { dialogue->asker_ = asker; }
    const Answer& await_resume() const { return *dialogue->answer_; }
  };
  /// The answer lasts until the next query.
  Asking ask(const Query& query) {
    query_ = query;
    return {{}, this};
  }

  const Query& query() const { return query_; }
  void tell(const Answer& answer);
  std::uint64_t evaluations() const { return evaluations_; }

  const std::vector<ConstBuffer>& answers() const { return answers_; }
  /// Tells saved answers for as long as they are to the same queries. Those of a release that asked
  /// otherwise are dropped.
  void replay(std::span<const ConstBuffer> answers);

 private:
  bool keeps_answers_;
  Query query_{LossRequest{}};
  std::coroutine_handle<> asker_;
  const Answer* answer_ = nullptr;
  std::vector<ConstBuffer> answers_;
  std::uint64_t evaluations_ = 0;
};

}  // namespace wolfepack::verify
