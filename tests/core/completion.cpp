// The part of the completion path that needs no GPU. Also built with ThreadSanitizer.
#include "support/test.cuh"

namespace {

/// Stands for a stream that gets there after some polls.
class slow_completion final : public cubby::detail::completion {
 public:
  slow_completion(int polls, bool fails, std::atomic<int>& alive)
      : completion(cubby::detail::completion_service<>::instance()),
        polls_(polls),
        fails_(fails),
        alive_(alive) {
    ++alive_;
  }
  ~slow_completion() override { alive_ -= polls_ <= 0 ? 1 : 1'000'000; }

  bool ready() noexcept override { return --polls_ <= 0; }
  void wait() override {
    polls_ = 0;
    if (fails_) throw cubby::error("the stream failed");
  }

 private:
  int polls_;
  bool fails_;
  std::atomic<int>& alive_;
};

}  // namespace

TEST_CASE(
    "every callback runs once, with its result or its error, while threads post, drop and drain") {
  constexpr int threads = 8;
  constexpr int each = 3000;
  std::vector<int> calls(std::size_t{threads} * each);
  std::atomic<int> alive{0};
  std::atomic<int> wrong{0};

  const auto work = [&](int first) {
    for (int id = first; id < first + each; ++id) {
      const bool fails = id % 7 == 0;
      auto pending = cubby::detail::access::make<cubby::transfer<int>>(
          std::make_unique<int>(id), std::make_unique<slow_completion>(id % 5, fails, alive));
      const auto consume = [&, id, fails](cubby::transfer<int> done) {
        ++calls[id];
        try {
          wrong += done.get() != id || fails ? 1 : 0;
        } catch (const cubby::error&) {
          wrong += fails ? 0 : 1;
        }
      };
      if (id % 4 == 0) {
        ++calls[id];  // Dropped.
      } else if (id % 4 == 1) {
        consume(std::move(pending));
      } else {
        pending.then(consume);
      }
      if (id % 500 == 0) cubby::drain_transfers();
    }
  };
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) workers.emplace_back(work, i * each);
  for (std::thread& worker : workers) worker.join();
  cubby::drain_transfers();

  CHECK(std::count(calls.begin(), calls.end(), 1) == threads * each);
  CHECK(wrong == 0);
  CHECK(alive == 0);
}

TEST_CASE("an exception from a callback reaches drain_transfers, and later callbacks still run") {
  const std::vector<int> source{1};
  bool ran = false;
  cubby::to_host_async(source).then([](auto) { throw std::logic_error("mine"); });
  cubby::to_host_async(source).then(
      [&](auto) { cubby::to_host_async(source).then([&](auto) { ran = true; }); });
  CHECK_ERROR(cubby::drain_transfers(), std::logic_error, "mine");
  CHECK(ran);
  CHECK_NOTHROW(cubby::drain_transfers());
}

TEST_CASE("draining from a callback is an error, not a deadlock") {
  const std::vector<int> source{1};
  cubby::to_host_async(source).then([](auto) { cubby::drain_transfers(); });
  CHECK_ERROR(cubby::drain_transfers(), cubby::invalid_argument, "cannot wait for itself");
}
