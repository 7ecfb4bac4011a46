// The kernels that change rows by sums: a training step, and `accumulate`.
#pragma once

#include <cubby/embedding/detail/rows/row_items.cuh>
#include <cubby/embedding/detail/train/reduction.cuh>
#include <cubby/embedding/detail/train/update_rule.cuh>
#include <cubby/embedding/detail/write/row_editor.cuh>

namespace cubby::detail::embedding {

/// A number, or where a kernel can read one when it runs.
struct late_number {
  double value;
  const float* address;

  [[nodiscard]] CUBBY_HD double get() const { return address != nullptr ? *address : value; }
};

CUBBY_HD inline bool is_valid_rate(double rate) { return rate >= 0 && rate <= 0x1.fffffep127; }

/// Counts the step, unless it is refused. One thread runs this.
struct plan_step {
  plan_write write;
  embedding_optimizer optimizer;
  late_number rate;

  CUBBY_HD void operator()(std::size_t) const {
    if (!(is_valid_rate(rate.get()) ? write.run() : write.refuse(failure::bad_rate))) return;
    const auto step = step_constants::of(optimizer, rate.get(), ++write.store.counters->steps);
    write.status->step = step.number;
    write.status->rate = step.rate;
    write.status->corrected_rate = step.corrected_rate;
  }
};

/// A sink for `reduce_gradients`.
template <class T>
struct apply_gradient {
  row_editor<T> editor;
  update_rule<T> rule;

  [[nodiscard]] CUBBY_HD u32 width_of(u32 position) const {
    return editor.store.tables[editor.keys.table_of(position)].width;
  }

  template <class G>
  CUBBY_HD void operator()(const sorted_gradients<G>& terms, bool has_key, u32 position,
                           const key_gradient& gradient) const {
    struct item {
      key_gradient gradient;
      u32 width;
      u32 position;
    };
    const row_items<item> items({gradient, has_key ? width_of(position) : 0, position});
    const write_status& status = *editor.status;
    editor(has_key, position, true, [&](std::byte* own) {
      const step_constants step{status.step, status.rate, status.corrected_rate};
      items.for_each_row(
          editor.store.lanes_per_row, quad::size * sizeof(T), own,
          [&](std::byte* row, const item& each, const row_lanes& lanes) {
            rule.apply(
                lanes, step, each.width, row,
                [&](u32 column) { return each.gradient.at(terms, column, each.width); },
                [&] {
                  return table_info::hash_key(editor.keys.table_of(each.position),
                                              editor.keys[each.position]);
                });
          });
    });
  }
};

/// Applies gradients that have been summed, which are a row of `stride` floats for each position.
template <class T>
struct apply_sums {
  static constexpr unsigned threads_per_sm = 16384;
  static constexpr unsigned resident_threads = step_threads_per_sm;

  apply_gradient<T> apply;
  const u32* lasts;
  const float* sums;
  u32 stride;
  key_order order = {};

  [[nodiscard]] CUBBY_HD std::size_t size() const { return order.size(); }

  CUBBY_HD void operator()(const warp_group&, std::size_t index, bool has_key) const {
    const u32 i = order.entry(index, has_key);
    apply(sorted_gradients<float>{}, i != order.count && lasts[i] == i, i,
          {sums + u64{i} * stride, 0, 0});
  }
};

/// Adds a key's rows to its weights one after another, as `accumulate` promises.
template <class T>
struct accumulate_rows {
  static constexpr unsigned threads_per_sm = 4096;

  row_editor<T> editor;
  sorted_gradients<T> terms;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return terms.count; }

  CUBBY_HD void operator()(const warp_group& group, std::size_t i, bool has_term) const {
    struct item {
      T* weights;
      run_bounds run;
    };
    const u32 key = has_term ? terms.keys[i] : 0;
    const run_bounds run = has_term ? terms.runs[key] : run_bounds{};
    const u32 width = editor.store.tables[editor.keys.only_table].width;
    const auto add = [&](const item& each, const row_lanes& lanes) {
      for (u32 column = lanes.first_column(); column < width; column += lanes.columns_at_once()) {
        quad total = quad::load(each.weights + column, width - column, true);
        terms.add_to(total, each.run.first, each.run.last - each.run.first, column, width);
        total.store(each.weights + column, width - column, true);
      }
    };
    editor(has_term && run.first == i, key, true, [&](std::byte* row) {
      group.for_each_row(editor.store.lanes_per_row, row != nullptr,
                         item{reinterpret_cast<T*>(row), run}, add);
    });
  }
};

}  // namespace cubby::detail::embedding
