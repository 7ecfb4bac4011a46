// Checks the optional outputs of a lookup: its mask and its hit counts.
#pragma once

#include <cubby/core/detail/parallel/staging.cuh>
#include <cubby/embedding/reports.cuh>

namespace cubby::detail::embedding {

/// What a lookup is to report.
struct lookup_reports {
  byte_rows mask;
  bool mask_has_tiers = false;
  embedding_hits* hits = nullptr;
};

struct report_hits {
  const embedding_hits* counted;
  embedding_hits* wanted;

  CUBBY_HD void operator()(std::size_t) const { *wanted = *counted; }
};

template <class Range>
inline constexpr bool holds_hits = std::is_same_v<value_of<Range>, embedding_hits>;

/// Tells a lookup's optional ranges apart by their element types.
template <class Space, class... Reports>
lookup_reports reports_of([[maybe_unused]] const call<Space>& call,
                          [[maybe_unused]] std::size_t count, Reports&... ranges) {
  constexpr int hit_ranges = (0 + ... + (holds_hits<Reports> ? 1 : 0));
  static_assert(hit_ranges <= 1 && sizeof...(Reports) - hit_ranges <= 1,
                "cubby: a lookup takes at most one mask and one range of embedding_hits");
  lookup_reports reports;
  [[maybe_unused]] const auto add = [&](auto& range) {
    using element = element_of<decltype(range)>;
    if constexpr (std::is_same_v<element, embedding_hits>) {
      reports.hits = output_of<embedding_hits>(call, "hits", range, 1);
    } else {
      reports.mask_has_tiers = std::is_same_v<element, embedding_tier>;
      static_assert(
          std::is_same_v<element, embedding_tier> ||
              (std::is_integral_v<element> && !std::is_const_v<element> && sizeof(element) == 1),
          "cubby: a mask must be a range of embedding_tier, of bool or of bytes");
      call.check_length("mask", std::size(range), count);
      reports.mask = bytes_of<Space>(range);
    }
  };
  (add(ranges), ...);
  return reports;
}

}  // namespace cubby::detail::embedding
