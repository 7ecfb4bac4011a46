// Inserts a batch, and grows the table for the batch's new distinct keys rather than for its size.
//
// A cardinality estimate picks the capacity to try. No entry changes until the batch is known to
// fit, so a failure changes nothing.
#pragma once

#include <optional>

#include <cubby/hash/detail/bulk_calls.cuh>
#include <cubby/hash/detail/cardinality.cuh>
#include <cubby/hash/detail/table_owner.cuh>

namespace cubby::detail::hashing {

/// Whether the batch has at most `max_new_keys` new distinct keys, counted exactly in a scratch set
/// whose first capacity is `expected`.
template <class Space, class Owner, class Batch>
bool absent_keys_fit(const call<Space>& call, const Owner& owner, const Batch& batch,
                     std::size_t expected, std::size_t max_new_keys) {
  for (;; expected *= 4) {
    const auto seen = owner.template make_empty_like<no_value>(call, expected, 0.5);
    insert_direct(call, seen.get(),
                  absent_keys<Batch, typename Owner::table_type>{batch, owner.get()},
                  keep_existing{});
    const table_counters::stripe total = seen.counters(call).total();
    if (total.inserted > max_new_keys || total.rejected == 0) return total.inserted <= max_new_keys;
  }
}

/// At least doubles the capacity, if there is memory for that.
template <class Space, class Owner>
Owner grown_for(const call<Space>& call, const Owner& owner, std::size_t entries) {
  try {
    return owner.rehashed(call, max(entries, 2 * owner.capacity()), owner.max_load());
  } catch (const out_of_memory&) {
    if (entries >= 2 * owner.capacity()) throw;
    return owner.rehashed(call, entries, owner.max_load());
  }
}

/// Returns the new size. `owner` has `size` entries, and its capacity changes if its table moves.
template <class Space, class Owner, class Batch, class Op>
std::size_t insert_growing(const call<Space>& call, Owner& owner, std::size_t size,
                           const Batch& batch, const Op& op) {
  const auto fits = [&](std::size_t keys) { return size + keys <= owner.capacity(); };
  const auto insert_into = [&](const Owner& target) {
    bulk_insert(call, target.get(), batch, op, owner.workspace());
    return target.counters(call);
  };
  // Returns the new size if every key fitted. Otherwise the target must be discarded or cleared.
  const auto attempt = [&](const Owner& target,
                           const table_counters& before) -> std::optional<std::size_t> {
    const table_counters after = insert_into(target);
    if (after.size() > target.capacity() || after.total().rejected != before.total().rejected)
      return std::nullopt;
    return after.size();
  };
  if (fits(batch.size())) return insert_into(owner).size();

  const cardinality_sketch absent =
      sketch_cardinality(call, owner.get(), size == 0, batch, owner.bytes().resource());
  if (fits(absent.items)) return insert_into(owner).size();
  const cardinality_sketch::bounds keys = absent.distinct();
  if (fits(keys.lower) && size != 0 &&
      absent_keys_fit(call, owner, batch, keys.upper, owner.capacity() - size)) {
    return insert_into(owner).size();
  }
  if (fits(keys.lower) && size == 0) {
    const table_counters before = owner.counters(call);
    if (const auto held = attempt(owner, before)) return *held;
    owner.clear(call);
    call.copy_bytes(owner.get().counters(), &before, sizeof before);
  }

  for (std::size_t entries = max(size + keys.upper, owner.capacity() + 1);;) {
    Owner next = grown_for(call, owner, entries);
    if (size + absent.items <= next.capacity()) {
      owner.adopt(call, std::move(next));
      return insert_into(owner).size();
    }
    if (const auto held = attempt(next, next.counters(call))) {
      owner.adopt(call, std::move(next));
      return *held;
    }
    entries = min(2 * next.capacity(), size + absent.items);
  }
}

}  // namespace cubby::detail::hashing
