// Fails each allocation of an operation in turn.
#pragma once

#include "support/test.cuh"

namespace test {

/// Puts a `watched_resource` in front of each default resource that `Space` uses.
template <class Space>
class watched_defaults {
 public:
  watched_defaults() {
    if constexpr (cubby::detail::is_device<Space>) {
      auto& context = cubby::detail::device_context::of(cubby::detail::any_device);
      replace(context.pool);
      replace(context.pinned);
      replace(context.registered);
    }
    replace(cubby::detail::shared_heap());
  }
  watched_defaults(const watched_defaults&) = delete;
  watched_defaults& operator=(const watched_defaults&) = delete;
  ~watched_defaults() {
    for (const auto& each : watched_) each.restore();
  }

  [[nodiscard]] std::size_t live_bytes() const {
    cubby::drain_transfers();
    std::size_t sum = 0;
    for (const auto& each : watched_) sum += *each.live_bytes;
    return sum;
  }

 private:
  struct watched {
    const std::atomic<std::size_t>* live_bytes;
    std::function<void()> restore;
  };

  template <class Memory>
  void replace(cubby::resource_ptr<Memory>& resource) {
    const auto watcher = std::make_shared<watched_resource<Memory>>(resource);
    watched_.push_back({&watcher->live_bytes, [&resource, old = resource] { resource = old; }});
    resource = watcher;
  }

  std::vector<watched> watched_;
};

/// A `State` is made from a context, and its `contents()` show all that an operation may change.
///
/// Whichever allocation fails, an operation must give its usual result, or else throw, change
/// nothing and work when it is tried again. Either way, all memory must come back in the end.
template <class Space, class State>
class allocation_check {
 public:
  using operation = std::function<void(State&)>;

  void operator()(const char* name, const operation& operate) const {
    CAPTURE(name);
    CHECK(if_any(name, operate) > 0);
  }

  /// For an operation that need not allocate in every space. Returns the shortages that it met.
  std::size_t if_any(const char* name, const operation& operate) const {
    const auto before = State(on_).contents();
    const auto after = [&] {
      State state(on_);
      operate(state);
      return state.contents();
    }();

    std::size_t shortages = 0;
    for (const auto kind : {shortage::one_block, shortage::every_block, shortage::operator_new}) {
      for (std::size_t allowed = 0;; allowed += is_brief() ? 4 : 1, ++shortages) {
        CAPTURE(name, kind, allowed);
        REQUIRE(defaults_.live_bytes() == 0);
        State state(on_);
        const outcome ended = attempt({kind, allowed}, operate, state);
        if (ended == outcome::threw) {
          CHECK(equal(state.contents(), before));
          operate(state);
        }
        CHECK(equal(state.contents(), after));
        if (ended == outcome::had_enough) break;
      }
    }
    CAPTURE(name);
    CHECK(defaults_.live_bytes() == 0);
    return shortages;
  }

 private:
  enum class outcome : u8 { had_enough, did_without, threw };

  static outcome attempt(const planned_shortage& planned, const operation& operate, State& state) {
    struct ending {
      ~ending() { plan = {}; }
    } const at_exit;
    try {
      plan = planned;
      operate(state);
      return plan.struck ? outcome::did_without : outcome::had_enough;
    } catch (const cubby::out_of_memory&) {
      if (!plan.struck) throw;
    } catch (const std::bad_alloc&) {
      if (!plan.struck || plan.kind != shortage::operator_new) throw;
    }
    return outcome::threw;
  }

  context<Space> on_;
  watched_defaults<Space> defaults_;
};

}  // namespace test
