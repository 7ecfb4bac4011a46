// Checks a call's keys and bags against a table or a collection, and stages them for kernels.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/embedding/detail/engine.cuh>

namespace cubby::detail::embedding {

/// In place of a table, for a call on all the features of a collection.
inline constexpr u32 all_features = max_value<u32>;

template <class Key, class Space, class Keys>
byte_rows checked_keys(const call<Space>& call, const Keys& keys) {
  static_assert(is_interchangeable<value_of<const Keys>, Key>,
                "cubby: an input range has the wrong element type");
  if (std::size(keys) >= max_value<u32>) {
    call.template fail<capacity_error>("a batch has at most ", max_value<u32> - 1, " keys, not ",
                                       std::size(keys));
  }
  return bytes_of<Space>(keys);
}

/// Ends an `_async` call, whose temporary arguments must last until it has run. `Given` are the
/// deduced types of their forwarding references.
template <class... Given, class Space>
void keep_arguments(const call<Space>& call, const bags* grouping,
                    const std::remove_reference_t<Given>&... arguments) {
  (refuse_dangling<Given>(), ...);
  keep_temporaries<Space, Given...>(call.device(), call.stream(), arguments...);
  if (grouping != nullptr) keep_temporaries<Space, bags>(call.device(), call.stream(), *grouping);
}

template <class Key, class Space>
class staged_batch {
 public:
  /// `grouping` is null for an unpooled call. Only one that `waits` checks its offsets.
  template <class Keys>
  staged_batch(const call<Space>& call, const tiered_storage<Space>& storage, u32 table,
               const Keys& keys, const cubby::bags* grouping, bool waits)
      : staged_(call, "keys", checked_keys<Key>(call, keys), waits, storage.resource()),
        keys_(key_batch::of(staged_.template as<Key>(), std::size(keys),
                            table == all_features ? 0 : table)),
        width_(storage.tables()[keys_.only_table].width),
        width_bits_(width_),
        widest_(width_) {
    if (grouping != nullptr) {
      checked_.emplace(call, *grouping, keys_.count, sizeof(Key), waits, storage.resource());
      keys_.padding = checked_->padding();
      bags_ = checked_->view(keys_.only_table);
      has_means_ = checked_->mode() == pooling_mode::mean;
      has_maxima_ = checked_->mode() == pooling_mode::max;
    }
    if (table == all_features) use_features(call, storage);
    staged_.copy_in(call);
  }

  [[nodiscard]] const key_batch& keys() const { return keys_; }
  /// It has no bags if the call is unpooled.
  [[nodiscard]] const bag_view& bags() const { return bags_; }
  [[nodiscard]] bool is_pooled() const { return checked_.has_value(); }
  [[nodiscard]] bool has_means() const { return has_means_; }
  [[nodiscard]] bool has_maxima() const { return has_maxima_; }
  /// Of any table that the keys may be in.
  [[nodiscard]] u32 widest() const { return widest_; }

  /// Checks the output of a lookup, or its gradients. `T` is const for those.
  template <class T, class Rows>
  byte_rows check_rows(const call<Space>& call, const char* what, Rows& rows) const {
    return rows_of<T>(call, what, rows, is_pooled() ? bags_.samples : keys_.count, width_);
  }

  template <class T>
  [[nodiscard]] bag_rows<T> as_rows(const byte_rows& rows) const {
    return bag_rows<T>::of(rows, width_bits_);
  }

 private:
  void use_features(const call<Space>& call, const tiered_storage<Space>& storage) {
    const std::vector<feature_info>& features = storage.features();
    if (has_means_ || has_maxima_)
      call.fail("each feature of a collection has its own pooling, so the bags may not have one");
    if (bags_.count % features.size() != 0)
      call.fail(bags_.count, " bags are not as many for each of the ", features.size(),
                " features");
    for (const feature_info& feature : features) {
      has_means_ |= feature.mode == pooling_mode::mean;
      has_maxima_ |= feature.mode == pooling_mode::max;
    }
    if (has_maxima_ && bags_.weights != nullptr) call.fail("max pooling takes no weights");
    bags_.samples = bags_.count / features.size();
    bags_.features = storage.device_features();
    width_ = storage.feature_columns();
    width_bits_ = storage.width_bits();
    widest_ = storage.widest();
  }

  device_staged<Space> staged_;
  key_batch keys_;
  std::optional<checked_bags<Space>> checked_;
  bag_view bags_{};
  u32 width_;
  u32 width_bits_;
  u32 widest_;
  bool has_means_ = false;
  bool has_maxima_ = false;
};

}  // namespace cubby::detail::embedding
