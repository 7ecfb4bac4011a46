// Checks a list of terms, and a list of scalars for them.
#pragma once

#include <vector>

#include <cubby/sparse/detail/dispatch/operand.cuh>
#include <cubby/sparse/detail/scalar.cuh>

namespace cubby::detail::sparse {

template <class List>
using item_of = remove_cvref_t<decltype(*std::begin(std::declval<const List&>()))>;

inline std::string name_of(const char* what, std::size_t index) {
  return what + (" " + std::to_string(index));
}

template <class Terms>
int device_of_terms(const Terms& terms) {
  int device = any_device;
  for (const auto& term : terms) device = max(device, device_of(term));
  return device;
}

template <class T, class Space, class Scalars>
std::vector<scalar<T>> make_scalars(const call<Space>& call, const Scalars& scalars,
                                    std::size_t terms) {
  static_assert(!is_device<space_of<Scalars>>,
                "cubby: the list of scalars is on the host; its items may point to device memory");
  call.check_length("scalars", std::size(scalars), terms);
  std::vector<scalar<T>> factors;
  factors.reserve(terms);
  for (const auto& given : scalars)
    factors.push_back(make_scalar<T>(call, name_of("scalar", factors.size()).c_str(), given));
  return factors;
}

template <class Term>
struct term_operands {
  using Space = typename Term::space_type;

  template <class Terms>
  term_operands(const call<Space>& call, const Terms& terms) : errors(call) {
    if (std::size(terms) == 0) call.fail("there are no terms, so the sum has no shape");
    resource = resource_of<Space>(*std::begin(terms));
    each.reserve(std::size(terms));
    for (const Term& term : terms) {
      const std::string name = name_of("term", each.size());
      const auto& added = each.emplace_back(call, name.c_str(), term);
      if (added.rows() != rows() || added.cols() != cols())
        call.fail(name, " is ", added.rows(), " x ", added.cols(), ", but term 0 is ", rows(),
                  " x ", cols());
    }
  }

  [[nodiscard]] std::size_t rows() const { return each[0].rows(); }
  [[nodiscard]] std::size_t cols() const { return each[0].cols(); }

  /// After a kernel has detected a bad row, finds it and throws.
  [[noreturn]] void throw_bad_row(const call<Space>& call) const {
    for (std::size_t t = 0; t < each.size(); ++t)
      check_contents(call, name_of("term", t).c_str(), each[t].given, column_order::ascending,
                     resource);
    call.fail("a term changed during the call");
  }

  std::vector<matrix_operand<Term>> each;
  resource_ptr<Space> resource;
  /// Set by transpositions, whose well-formed results would hide a bad input from the merge.
  error_report<Space> errors;
};

}  // namespace cubby::detail::sparse
