// One lookup: stages its reports where kernels can write them, and asks a further tier for what the
// store lacks.
#pragma once

#include <cubby/embedding/detail/engine.cuh>
#include <cubby/embedding/detail/lookup/further_tier.cuh>
#include <cubby/embedding/detail/lookup/reports.cuh>

namespace cubby::detail::embedding {

/// `creating` is a plain lookup with `create_missing`.
enum class lookup_mode : u8 { async, plain, creating };

template <class T, class Space>
class batch_lookup {
 public:
  batch_lookup(const call<Space>& call, store_engine<T, Space>& engine, lookup_mode mode,
               const key_batch& keys, const lookup_reports& reports)
      : call_(call),
        engine_(engine),
        lifecycle_(engine.writes.lifecycle),
        mode_(mode),
        reports_(reports),
        mask_(call, "mask", reports.mask, waits(), engine.storage.resource()),
        request_{keys, mask_.template as<u8>(), reports.mask_has_tiers} {
    if (waits() && lifecycle_.has_tier() && reports.mask.count == 0) {
      own_mask_ = allocate<u8>(call, keys.count, engine.storage.resource());
      request_.mask = own_mask_.data();
    }
    // Atomics on the user's memory would be slow if that is pinned.
    if (waits() || reports.hits != nullptr) {
      counts_ = allocate_zeroed<embedding_hits>(call, engine.storage.resource());
      request_.hits = counts_.data();
    }
  }

  /// `queue(request)` queues the lookup, and `copy_out()` what must follow it. They run again if a
  /// further tier gives rows. A plain lookup waits, and returns its hits.
  template <class Queue, class CopyOut>
  embedding_hits run(const Queue& queue, const CopyOut& copy_out) {
    for (;; request_.is_repeat = true) {
      queue(request_);
      if (reports_.hits != nullptr)
        for_each_index(call_, 1, report_hits{counts_.data(), reports_.hits});
      copy_out();
      mask_.copy_out(call_);
      if (!waits()) return {};
      const embedding_hits hits = call_.read(counts_.data());
      engine_.storage.errors().report(call_);
      if (hits.missing != 0 && lifecycle_.has_tier() && ask_tier()) {
        call_.fill_bytes(counts_.data(), 0, sizeof(embedding_hits));
        continue;
      }
      if (mode_ == lookup_mode::creating && hits.missing + hits.backing != 0) create();
      return hits;
    }
  }

 private:
  [[nodiscard]] bool waits() const { return mode_ != lookup_mode::async; }

  /// Returns whether any of the missing keys has a row after all.
  bool ask_tier() {
    are_settled_.resize(request_.keys.count);
    const missed_keys missed =
        find_missed(call_, engine_.workers, request_.keys, request_.mask, are_settled_);
    if (missed.uses.empty()) return false;
    const host_span<const u64> keys(missed.distinct.data(), missed.distinct.size());
    fetched_rows fetched(engine_.storage.tables()[0].format, keys.size(), lifecycle_.initial_state);
    (lifecycle_.backing ? lifecycle_.backing : lifecycle_.restore)(keys, fetched);
    if (fetched.found_count() == 0 && mode_ != lookup_mode::creating) return false;
    for (const auto& use : missed.uses) are_settled_[use.first] = true;
    given_.add(call_, engine_.storage, request_.keys.count, fetched, missed.uses);
    request_.given = given_.data();
    return fetched.found_count() != 0;
  }

  /// `restore` is asked again, under the lock. `backing` may write to the store, and so cannot be.
  /// A key that it was not asked for, and that has been evicted since, stays out.
  void create() {
    batch_writer<T, Space>& writes = engine_.writes;
    const auto lock = engine_.begin_write(call_);
    const key_groups<Space> groups = writes.group(call_, request_.keys);
    write_terms<Space> terms = writes.prepare(call_, groups, unknown_keys::create, false);
    row_editor<T> editor = writes.editor(groups, terms);
    if (lifecycle_.backing) {
      editor.origins = given_.data();
      editor.creates = false;
    }
    for_each_index(call_, 1, writes.plan(groups, terms));
    for_each_key(call_, engine_.workers, nullptr, request_.keys.count,
                 create_rows<T>{editor, groups.lasts()});
    writes.finish(call_);
  }

  const call<Space>& call_;
  store_engine<T, Space>& engine_;
  const row_lifecycle& lifecycle_;
  lookup_mode mode_;
  lookup_reports reports_;
  device_staged<Space> mask_;
  lookup_request request_;
  buffer<u8, Space> own_mask_;
  buffer<embedding_hits, Space> counts_;
  given_rows<Space> given_;
  std::vector<bool> are_settled_;
};

}  // namespace cubby::detail::embedding
