#pragma once

#include <cstddef>
#include <cstdint>

namespace cubby {

/// How `apply_gradients` changes a row w, given its summed gradient g and the learning rate r. The
/// rules and defaults are PyTorch's for sparse gradients. State is kept in floats beside the row.
struct embedding_optimizer {
  /// The rules that the functions below describe.
  enum class rule : std::uint8_t { sgd, adagrad, rowwise_adagrad, adam };

  /// w -= r g, with no state.
  static embedding_optimizer sgd() { return {}; }

  /// s += g^2 and w -= r g / (sqrt(s) + epsilon), with an s for each element.
  static embedding_optimizer adagrad(float epsilon = 1e-10F, float initial_accumulator = 0) {
    return {rule::adagrad, epsilon, initial_accumulator};
  }

  /// The same with one s for the row, which adds the mean of g^2.
  static embedding_optimizer rowwise_adagrad(float epsilon = 1e-10F,
                                             float initial_accumulator = 0) {
    return {rule::rowwise_adagrad, epsilon, initial_accumulator};
  }

  /// `torch.optim.SparseAdam`: a row's moments change only when it has a gradient, and their bias
  /// is corrected by the store's count of steps. The state is all first moments, and then all
  /// second ones.
  static embedding_optimizer adam(double beta1 = 0.9, double beta2 = 0.999, float epsilon = 1e-8F) {
    return {rule::adam, epsilon, 0, beta1, beta2};
  }

  /// Returns a copy that first adds `decay` times w to g, as `weight_decay` does in PyTorch's SGD,
  /// Adagrad and Adam. Only the rows of a step's keys decay.
  [[nodiscard]] embedding_optimizer with_weight_decay(float decay) const {
    embedding_optimizer made = *this;
    made.weight_decay = decay;
    made.decouples_weight_decay = false;
    return made;
  }

  /// Returns a copy that instead does w -= r `decay` w, as AdamW does.
  [[nodiscard]] embedding_optimizer with_decoupled_weight_decay(float decay) const {
    embedding_optimizer made = with_weight_decay(decay);
    made.decouples_weight_decay = true;
    return made;
  }

  /// Returns a copy that rounds each new 16-bit weight up or down at random, so that small updates
  /// are not lost. The choice depends only on `seed`, the step's number, the table, the key and the
  /// column.
  [[nodiscard]] embedding_optimizer with_stochastic_rounding(std::uint64_t seed = 0) const {
    embedding_optimizer made = *this;
    made.rounds_stochastically = true;
    made.rounding_seed = seed;
    return made;
  }

  /// Returns a copy whose steps are refused if a gradient or a weight is not finite, or if a sum of
  /// the gradients might not be. That takes one more pass over them.
  [[nodiscard]] embedding_optimizer with_finite_check() const {
    embedding_optimizer made = *this;
    made.checks_finite = true;
    return made;
  }

  /// The floats of state beside a row of `width` elements.
  [[nodiscard]] std::size_t state_width(std::size_t width) const {
    const std::size_t widths[] = {0, width, 1, 2 * width};
    return widths[static_cast<int>(kind)];
  }

  /// What it was made with.
  rule kind = rule::sgd;
  float epsilon = 0;
  float initial_accumulator = 0;
  double beta1 = 0;
  double beta2 = 0;
  float weight_decay = 0;
  bool decouples_weight_decay = false;
  bool rounds_stochastically = false;
  std::uint64_t rounding_seed = 0;
  bool checks_finite = false;
};

}  // namespace cubby
