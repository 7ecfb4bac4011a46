// The bodies of the calls that take gradients, for a table or for all of a collection's features.
#pragma once

#include <cubby/embedding/detail/batch_lookup.cuh>
#include <cubby/embedding/detail/staged_batch.cuh>
#include <cubby/embedding/detail/train/gradient_sums.cuh>

namespace cubby::detail::embedding {

/// A batch's gradients, checked and staged, with each key's table and bag.
template <class Key, class T, class Space>
class staged_gradients {
 public:
  template <class Keys, class Gradients>
  staged_gradients(const call<Space>& call, store_engine<T, Space>& engine, u32 table,
                   const Keys& keys, const bags* grouping, const Gradients& gradients, bool waits)
      : batch_(call, engine.storage, table, keys, grouping, waits),
        rows_(call, "gradients", batch_.template check_rows<const T>(call, "gradients", gradients),
              waits, engine.storage.resource()),
        members_(call, batch_.bags(), batch_.keys(), true, engine.storage.resource()),
        given_{batch_.template as_rows<const T>(rows_.get()),
               batch_.bags(),
               members_.bags(),
               nullptr,
               batch_.has_means(),
               waits || batch_.bags().bounds.offsets == nullptr} {
    rows_.copy_in(call);
    if (!batch_.has_maxima()) return;
    argmax_ =
        allocate<u32>(call, batch_.bags().samples * given_.rows.stride, engine.storage.resource());
    given_.argmax = argmax_.data();
  }

  /// After max pooling, looks the rows up again to see which key gave each value.
  void find_maxima(const call<Space>& call, store_engine<T, Space>& engine, bool waits) {
    if (argmax_.empty()) return;
    if (waits) std::ignore = engine.lock_after_steps(call);  // They may change the maxima.
    const bool asks_tier = waits && engine.writes.lifecycle.has_tier();
    batch_lookup<T, Space>(call, engine, asks_tier ? lookup_mode::plain : lookup_mode::async,
                           batch_.keys(), {})
        .run(
            [&](const lookup_request& request) {
              engine.lookups.queue_pooled(call, request, batch_.bags(),
                                          {nullptr, given_.rows.stride, false}, argmax_.data());
            },
            [] {});
  }

  [[nodiscard]] const key_batch& keys() const { return members_.keys(); }
  [[nodiscard]] const batch_gradients<T>& given() const { return given_; }
  [[nodiscard]] u32 widest() const { return batch_.widest(); }

 private:
  staged_batch<Key, Space> batch_;
  device_staged<Space> rows_;
  bag_members<Space> members_;
  batch_gradients<T> given_;
  buffer<u32, Space> argmax_;
};

template <class Number>
using if_number = only_if<std::is_arithmetic_v<remove_cvref_t<Number>> ||
                          is_range<std::remove_reference_t<Number>>>;

/// `given` is a number, or a range of one `float` that kernels can read.
template <class Space, class Number>
late_number late_number_of(const call<Space>& call, const char* what, const Number& given) {
  if constexpr (std::is_arithmetic_v<Number>) {
    return {static_cast<double>(given), nullptr};
  } else {
    return {0, input_of<float>(call, what, given, 1)};
  }
}

template <class Key, class T, class Space>
class trainer {
  template <class Given>
  using argument = const std::remove_reference_t<Given>&;

 public:
  trainer(store_engine<T, Space>& engine, u32 table, const call_site& site)
      : engine_(engine), table_(table), waits_(!site.is_async), call_(engine.begin(site)) {}

  /// `grouping` is null after an unpooled lookup. A plain step returns the number of keys added.
  template <class Keys, class Gradients, class Rate>
  std::size_t step(const Keys& keys, const bags* grouping, const Gradients& gradients,
                   const Rate& rate) {
    const late_number checked_rate = check_step(rate);
    staged_gradients<Key, T, Space> staged(call_, engine_, table_, keys, grouping, gradients,
                                           waits_);
    if (waits_) staged.find_maxima(call_, engine_, true);
    return take(staged.keys(), {true, true, true}, staged.given(), staged.widest(),
                [&](key_groups<Space>& groups, auto& terms) {
                  if (!waits_) staged.find_maxima(call_, engine_, false);
                  gradient_reducer<T, Space> reducer(call_, groups, staged.given(), staged.widest(),
                                                     engine_.storage.resource());
                  const key_scheduler<Space> scheduler = schedule(groups);
                  scheduler.run(engine_.workers, reducer.job(plan(groups, terms, checked_rate)));
                });
  }

  template <class Rate>
  std::size_t step(const summed_entries<Key>& sums, const Rate& rate) {
    const late_number checked_rate = check_step(rate);
    check_sums(sums);
    return take(sums.batch(), {false, true, false}, sums.gradients(), sums.stride,
                [&](key_groups<Space>& groups, auto& terms) {
                  const key_scheduler<Space> scheduler = schedule(groups);
                  scheduler.run(engine_.workers,
                                apply_sums<T>{plan(groups, terms, checked_rate), groups.lasts(),
                                              sums.rows, sums.stride});
                });
  }

  // Below, a template argument for a range is its forwarding reference's deduced type.

  template <class Keys, class Gradients, class Rate>
  void step_async(argument<Keys> keys, const bags* grouping, argument<Gradients> gradients,
                  argument<Rate> rate) {
    step(keys, grouping, gradients, rate);
    keep_arguments<Keys, Gradients, Rate>(call_, grouping, keys, gradients, rate);
  }

  template <class Rate>
  void step_async(const summed_entries<Key>& sums, argument<Rate> rate) {
    step(sums, rate);
    keep_arguments<Rate>(call_, nullptr, rate);
  }

  /// Adds to what an owner has.
  template <class Keys, class Gradients>
  void sum(argument<Keys> keys, const bags* grouping, argument<Gradients> gradients,
           gradient_sums<Key, Space>& into) {
    check_sums(into.entries());
    gradient_sums<Key, Space> sums;
    queue_sum(keys, grouping, gradients, sums);
    if (!into.keys.empty())
      sums = summer().add(into, sums.stride, sums.keys.size(), sums.keys.data(), sums.tables.data(),
                          sums.rows.data());
    finish_sum<Keys, Gradients>(keys, grouping, gradients);
    into = std::move(sums);
  }

  /// Overwrites a view.
  template <class Keys, class Gradients>
  void sum(argument<Keys> keys, const bags* grouping, argument<Gradients> gradients,
           const summed_entries<Key>& into) {
    check_sums(into);
    queue_sum(keys, grouping, gradients, into);
    finish_sum<Keys, Gradients>(keys, grouping, gradients);
  }

 private:
  [[nodiscard]] summing<Space> summer() const {
    return {call_, engine_.workers, engine_.storage.resource(), waits_};
  }

  template <class Keys, class Gradients, class Into>
  void queue_sum(const Keys& keys, const bags* grouping, const Gradients& gradients, Into& into) {
    tiered_storage<Space>& storage = engine_.storage;
    staged_gradients<Key, T, Space> staged(call_, engine_, table_, keys, grouping, gradients,
                                           waits_);
    if (staged.given().argmax != nullptr && !waits_) refuse_tier();
    staged.find_maxima(call_, engine_, waits_);
    const summing<Space> how = summer();
    how.sum(staged.keys(), staged.given(), storage.view().tables, storage.widest(),
            storage.errors().counts(), how.room_in(into));
  }

  template <class Keys, class Gradients>
  void finish_sum(argument<Keys> keys, const bags* grouping, argument<Gradients> gradients) {
    if (!waits_) return keep_arguments<Keys, Gradients>(call_, grouping, keys, gradients);
    call_.wait();
    engine_.storage.errors().report(call_);
  }

  void refuse_tier() const {
    if (engine_.writes.lifecycle.has_tier())
      call_.fail("cannot ask a further tier; use the plain call");
  }

  template <class Rate>
  [[nodiscard]] late_number check_step(const Rate& rate) const {
    const late_number number = late_number_of(call_, "the learning rate", rate);
    if (!is_valid_rate(number.value))
      call_.fail("the learning rate must be finite and not negative, not ", number.value);
    if (waits_) return number;
    refuse_tier();
    if (engine_.storage.has_limits() && !engine_.may_wait_for_room(call_)) {
      call_.fail(call_.capturing()
                     ? "a graph cannot evict rows, as max_rows needs"
                     : "cannot evict rows; set waits_for_room, or use the plain call");
    }
    return number;
  }

  void check_sums(const summed_entries<Key>& sums) const {
    const u32 stride = round_up(engine_.storage.widest(), quad::size);
    if (sums.stride != 0 && sums.stride != stride)
      call_.fail("the gradients have rows of ", sums.stride, " floats, but this store's have ",
                 stride);
    sums.check(call_);
  }

  [[nodiscard]] unknown_keys policy_without_initializer() const {
    return engine_.writes.lifecycle.skip_unknown_keys ? unknown_keys::skip : unknown_keys::refuse;
  }

  [[nodiscard]] unknown_keys policy() const {
    const std::vector<table_info>& tables = engine_.storage.tables();
    const auto draws = [](const table_info& table) { return table.has_initializer; };
    return std::any_of(tables.begin(), tables.end(), draws) ? unknown_keys::create
                                                            : policy_without_initializer();
  }

  [[nodiscard]] key_scheduler<Space> schedule(const key_groups<Space>& groups) const {
    key_scheduler<Space> scheduler(call_, groups);
    const tiered_storage<Space>& storage = engine_.storage;
    if (engine_.lookups.has_many_misses(call_, groups.keys().count))
      scheduler.list_host_rows(groups, storage.view(), storage.host_rows(), storage.resource());
    return scheduler;
  }

  /// Nothing may allocate after this, which counts the step.
  apply_gradient<T> plan(const key_groups<Space>& groups, write_terms<Space>& terms,
                         const late_number& rate) {
    for_each_index(call_, 1,
                   plan_step{engine_.writes.plan(groups, terms), engine_.optimizer, rate});
    return {engine_.writes.editor(groups, terms), update_rule<T>(engine_.optimizer)};
  }

  /// Calls `apply(groups, terms)` in this write's turn. No row of `given` is wider than `width`.
  template <class G, class Apply>
  std::size_t take(const key_batch& keys, grouping_needs needs, const batch_gradients<G>& given,
                   u32 width, const Apply& apply) {
    batch_writer<T, Space>& writes = engine_.writes;
    tiered_storage<Space>& storage = engine_.storage;
    if (policy() == unknown_keys::create) needs.without_initializer = policy_without_initializer();
    if (table_ != all_features) needs.only_table = table_;
    const auto queue = [&](bool makes_room) {
      key_groups<Space> groups = writes.group(call_, keys, needs);
      if (engine_.optimizer.checks_finite)
        queue_finite_check(call_, engine_.workers, storage.view().tables, groups, given, width);
      write_terms<Space> terms =
          makes_room ? writes.prepare(call_, groups, policy(), true) : write_terms<Space>{policy()};
      if (makes_room) storage.take_sure_room(terms.added);
      apply(groups, terms);
      return terms;
    };
    if (!waits_) {
      engine_.queue_step(call_, [&] {
        const bool fits = storage.take_sure_room(keys.count);
        if (queue(!fits && engine_.may_wait_for_room(call_)).host_rows != 0) writes.finish(call_);
      });
      return 0;
    }
    const auto lock = engine_.begin_write(call_);
    const write_terms<Space> terms = queue(true);
    writes.finish(call_);
    return terms.added;
  }

  store_engine<T, Space>& engine_;
  u32 table_;
  bool waits_;
  call<Space> call_;
};

}  // namespace cubby::detail::embedding
