// One optimiser step for one row. Each operation is rounded by itself, so both spaces give the same
// bits.
#pragma once

#include <cmath>

#include <cubby/core/detail/runtime/stream_call.cuh>
#include <cubby/embedding/detail/rows/row_lanes.cuh>
#include <cubby/embedding/detail/tiers/table.cuh>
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
  if (!std::isfinite(given.weight_decay) || given.weight_decay < 0)
    call.fail("the optimizer's weight decay must be finite and not negative, not ",
              given.weight_decay);
}

/// By squaring, since the two spaces have different `pow`s.
CUBBY_HD inline double power(double base, u64 exponent) {
  double result = 1;
  for (; exponent != 0; exponent /= 2, base = rounded_product(base, base)) {
    if (exponent % 2 != 0) result = rounded_product(result, base);
  }
  return result;
}

/// Gives one of the two nearest values of `T`, each as likely as it is near. `random` is uniform.
template <class T>
CUBBY_HD T round_stochastically(float value, u32 random) {
  const auto nearest = static_cast<T>(value);
  const float error = value - static_cast<float>(nearest);
  const auto bits = copy_bits<u16>(nearest);
  const bool goes_outward = (error < 0) == ((bits & sign_bit<T>) != 0);
  const auto other = static_cast<u16>(goes_outward ? bits + 1 : bits - 1);
  if (error == 0 ||
      max(bits & 0x7fff, other & 0x7fff) >= static_cast<int>(float_format<T>::largest))
    return nearest;
  const float gap = static_cast<float>(copy_bits<T>(other)) - static_cast<float>(nearest);
  return uniform_from_bits(random) < error / gap ? copy_bits<T>(other) : nearest;
}

/// What a step's rows share.
struct step_constants {
  u64 number;  // From 1.
  float rate;
  /// With Adam's correction of its bias.
  float corrected_rate;

  static CUBBY_HD step_constants of(const embedding_optimizer& optimizer, double rate, u64 number) {
    double corrected = rate;
    if (optimizer.kind == embedding_optimizer::rule::adam) {
      corrected = rounded_product(rate, sqrt(1 - power(optimizer.beta2, number))) /
                  (1 - power(optimizer.beta1, number));
    }
    return {number, static_cast<float>(rate), static_cast<float>(corrected)};
  }
};

template <class T>
class update_rule {
  using rule = embedding_optimizer::rule;

 public:
  explicit update_rule(const embedding_optimizer& optimizer)
      : kind_(optimizer.kind),
        rounds_stochastically_(is_half<T> && optimizer.rounds_stochastically),
        epsilon_(optimizer.epsilon),
        one_minus_beta1_(static_cast<float>(1 - optimizer.beta1)),
        one_minus_beta2_(static_cast<float>(1 - optimizer.beta2)),
        penalty_(optimizer.decouples_weight_decay ? 0 : optimizer.weight_decay),
        decay_(optimizer.decouples_weight_decay ? optimizer.weight_decay : 0),
        seed_(optimizer.rounding_seed) {}

  /// `gradient(column)` gives a quad, and `key()` the row's key. Row-wise Adagrad goes over a row
  /// twice, and asks again for the quads that its lanes could not keep.
  template <class Gradient, class Key>
  CUBBY_HD void apply(const row_lanes& lanes, const step_constants& step, u32 width, std::byte* row,
                      const Gradient& gradient, const Key& key) const {
    T* weights = reinterpret_cast<T*>(row);
    auto* state = at_offset<float>(row, round_up(width * u32{sizeof(T)}, vector_bytes));
    const bool is_rowwise = kind_ == rule::rowwise_adagrad;
    const bool keeps = is_rowwise && width <= lanes.columns_at_once();
    const float before = is_rowwise ? *state : 0;
    float rate = step.corrected_rate;
    quad w{};
    quad g{};
    row_sum<float> squares;
    CUBBY_DETAIL_NO_UNROLL
    for (u32 pass = is_rowwise ? 0 : 1; pass < 2; ++pass) {
      CUBBY_DETAIL_NO_UNROLL
      for (u32 column = lanes.first_column(); column < width; column += lanes.columns_at_once()) {
        if (pass == 0 || !keeps) {
          w = quad::load(weights + column, width - column, true);
          g = gradient(column);
          if (penalty_ != 0)
            quad::for_each([&](u32 j) { g.at[j] += rounded_product(penalty_, w.at[j]); });
        }
        if (pass == 0) {
          squares.add(column, sum_of_squares(g, width - column));
          continue;
        }
        const quad direction = direction_of(g, state + column, width, width - column);
        quad::for_each([&](u32 j) {
          if (decay_ != 0) w.at[j] -= rounded_product(rounded_product(step.rate, decay_), w.at[j]);
          w.at[j] -= rounded_product(rate, direction.at[j]);
        });
        store(w, weights + column, column, width, step.number, key);
      }
      if (pass != 0) break;
      const float after = before + squares.total(lanes) / static_cast<float>(width);
      rate /= sqrtf(after) + epsilon_;
      if (lanes.rank == 0) store_element(state, after);
    }
  }

 private:
  static CUBBY_HD float sum_of_squares(const quad& g, u32 count) {
    float total = 0;
    quad::for_each([&](u32 j) { total += j < count ? rounded_product(g.at[j], g.at[j]) : 0; });
    return total;
  }

  /// Updates the state of `count` columns too.
  CUBBY_HD quad direction_of(const quad& g, float* state, u32 width, u32 count) const {
    if (kind_ != rule::adagrad && kind_ != rule::adam) return g;
    const bool is_aligned = width % quad::size == 0;
    float* second = kind_ == rule::adam ? state + width : state;
    quad squares = quad::load(second, count, is_aligned);
    quad means = g;
    if (kind_ == rule::adam) {
      means = quad::load(state, count, is_aligned);
      quad::for_each([&](u32 j) {
        means.at[j] += rounded_product(g.at[j] - means.at[j], one_minus_beta1_);
        squares.at[j] +=
            rounded_product(rounded_product(g.at[j], g.at[j]) - squares.at[j], one_minus_beta2_);
      });
      means.store(state, count, is_aligned);
    } else {
      quad::for_each([&](u32 j) { squares.at[j] += rounded_product(g.at[j], g.at[j]); });
    }
    squares.store(second, count, is_aligned);
    quad::for_each([&](u32 j) { means.at[j] /= sqrtf(squares.at[j]) + epsilon_; });
    return means;
  }

  template <class Key>
  CUBBY_HD void store(const quad& w, T* to, u32 column, u32 width, [[maybe_unused]] u64 step,
                      [[maybe_unused]] const Key& key) const {
    if constexpr (is_half<T>) {
      if (rounds_stochastically_) {
        const auto bits = static_cast<u32>(mix(mix(key() ^ mix(seed_ + step)) + column));
        return quad::store(to, width - column, true, [&](u32 j) {
          return round_stochastically<T>(w.at[j], mix(bits + 0x9e3779b9U * j));
        });
      }
    }
    w.store(to, width - column, true);
  }

  rule kind_;
  bool rounds_stochastically_;
  float epsilon_;
  float one_minus_beta1_;
  float one_minus_beta2_;
  float penalty_;
  float decay_;
  u64 seed_;
};

}  // namespace cubby::detail::embedding
