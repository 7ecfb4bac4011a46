// One optimiser step for one row. Each operation is rounded by itself, so the cache and the host
// table give the same bits.
#pragma once

#include <cmath>

#include <cubby/core/detail/runtime/stream_call.cuh>
#include <cubby/embedding/detail/train/simd.cuh>
#include <cubby/embedding/optimizer.cuh>

namespace cubby::detail::embedding {

inline void check_optimizer(const named_call& call, const embedding_optimizer& given) {
  if (given.kind > embedding_optimizer::rule::adam) call.fail("the optimizer's kind is unknown");
  if (!std::isfinite(given.epsilon) || given.epsilon < 0 ||
      !std::isfinite(given.initial_accumulator) || given.initial_accumulator < 0) {
    call.fail(
        "the optimizer's epsilon and initial accumulator must be finite and not negative, but are ",
        given.epsilon, " and ", given.initial_accumulator);
  }
  if (!(given.beta1 >= 0 && given.beta1 < 1 && given.beta2 >= 0 && given.beta2 < 1))
    call.fail("the optimizer's betas must be at least 0 and below 1, but are ", given.beta1,
              " and ", given.beta2);
}

template <class T>
class update_rule {
  using rule = embedding_optimizer::rule;

 public:
  /// For step number `step`, counted from 1.
  update_rule(const embedding_optimizer& optimizer, const row_format& format, double learning_rate,
              u64 step)
      : format_(format),
        kind_(optimizer.kind),
        epsilon_(optimizer.epsilon),
        one_minus_beta1_(static_cast<float>(1 - optimizer.beta1)),
        one_minus_beta2_(static_cast<float>(1 - optimizer.beta2)) {
    const auto bias = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
    rate_ =
        static_cast<float>(kind_ == rule::adam ? learning_rate * std::sqrt(bias(optimizer.beta2)) /
                                                     bias(optimizer.beta1)
                                               : learning_rate);
  }

  [[nodiscard]] CUBBY_HD u32 width() const { return format_.weight_bytes / sizeof(T); }

  /// A summed gradient is followed by the mean of its squares, if the rule needs that.
  [[nodiscard]] CUBBY_HD u32 gradient_floats() const {
    return width() + (kind_ == rule::rowwise_adagrad ? 1 : 0);
  }

  /// Does the columns from `first` on, in steps of `step`. `next` may be `old`. On the device a
  /// whole warp calls it.
  CUBBY_HD void apply(const std::byte* old, const float* gradient, std::byte* next, u32 first,
                      u32 step) const {
    const float row_sum =
        kind_ == rule::rowwise_adagrad ? *format_.state_of(old) + gradient[width()] : 0;
    const row_update row{reinterpret_cast<const T*>(old),
                         format_.state_of(old),
                         reinterpret_cast<T*>(next),
                         format_.state_of(next),
                         gradient,
                         sqrtf(row_sum) + epsilon_};
    u32 j = first;
#ifdef CUBBY_DETAIL_SSE_OPS
    if constexpr (std::is_same_v<T, float>) {
      for (; step == 1 && j + 4 <= width(); j += 4) update<sse_ops>(row, j);
    }
#endif
    for (; j < width(); j += step) update<scalar_ops>(row, j);
#ifdef __CUDA_ARCH__
    __syncwarp();  // Every lane has read the row's sum.
#endif
    if (kind_ == rule::rowwise_adagrad && first == 0) store_element(row.next_state, row_sum);
  }

 private:
  struct row_update {
    const T* weights;
    const float* state;
    T* next_weights;
    float* next_state;
    const float* gradient;
    float rowwise_divisor;
  };

  template <class Columns>
  CUBBY_HD void update(const row_update& row, u32 j) const {
    const auto weight = Columns::load(row.weights + j);
    const auto g = Columns::load(row.gradient + j);
    auto direction = g;
    if (kind_ == rule::adagrad) {
      const auto sum = Columns::load(row.state + j) + Columns::product(g, g);
      Columns::store(row.next_state + j, sum);
      direction = g / (Columns::square_root(sum) + Columns::broadcast(epsilon_));
    } else if (kind_ == rule::rowwise_adagrad) {
      direction = g / Columns::broadcast(row.rowwise_divisor);
    } else if (kind_ == rule::adam) {
      auto mean = Columns::load(row.state + j);
      auto square = Columns::load(row.state + width() + j);
      mean = mean + Columns::product(g - mean, Columns::broadcast(one_minus_beta1_));
      square = square + Columns::product(Columns::product(g, g) - square,
                                         Columns::broadcast(one_minus_beta2_));
      Columns::store(row.next_state + j, mean);
      Columns::store(row.next_state + width() + j, square);
      direction = mean / (Columns::square_root(square) + Columns::broadcast(epsilon_));
    }
    Columns::store(row.next_weights + j,
                   weight - Columns::product(Columns::broadcast(rate_), direction));
  }

  row_format format_;
  rule kind_;
  float epsilon_;
  float one_minus_beta1_;
  float one_minus_beta2_;
  float rate_;
};

}  // namespace cubby::detail::embedding
