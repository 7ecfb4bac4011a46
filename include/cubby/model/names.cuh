/// A model's inputs and states by their names.
#pragma once

#include <optional>

#include <cubby/core/buffer.cuh>
#include <cubby/model/detail/name_lookup.cuh>
#include <cubby/model/detail/traits.cuh>

namespace cubby {

/// The values of one input: a number for everyone, or a contiguous range with one for each member.
/// A name that stands for several inputs takes a row of them for each member.
template <class T, class Space = device_space>
struct input_column {
  /// One value for everyone.
  input_column(std::string_view input, T for_everyone) : name(input), value(for_everyone) {}

  /// Refers to `range`, which must outlive it. The device space takes host memory too.
  template <class Range, detail::only_if<detail::is_contiguous<Range>> = 0>
  input_column(std::string_view input, Range&& range)
      : name(input), values(detail::address_of(range)), size(std::size(range)) {
    static_assert(std::is_same_v<detail::value_of<Range>, T>,
                  "cubby: a column must have the model's value_type");
    static_assert(std::is_reference_v<Range> || detail::model::is_span<Range>,
                  "cubby: a column refers to its range, so that cannot be a temporary");
    static_assert(detail::is_device<Space> || !detail::is_device<detail::space_of<Range>>,
                  "cubby: a host-space call cannot take device memory; call to_host first");
  }

  /// What it was made of. `size` is empty for a single `value`.
  std::string name;
  T value = 0;
  const T* values = nullptr;
  std::optional<std::size_t> size;
};

/// Returns the inputs of `members` members as `solve` takes them: a `buffer`, or in the host space
/// a `std::vector`. An input that no column names has its default.
///
/// `Model` has the arrays `static constexpr const char* input_names[]` and
/// `static constexpr double input_defaults[]`, as a struct from the translator does.
///
/// @throws invalid_argument For a name that is unknown or repeated, or a column of a wrong length.
template <class Space = device_space, class Model>
[[nodiscard]] auto inputs_by_name(
    const Model& model, std::size_t members,
    const std::vector<input_column<typename Model::value_type, detail::non_deduced<Space>>>&
        columns,
    cuda::stream_ref stream = cudaStream_t{}) {
  using T = typename Model::value_type;
  constexpr std::size_t width = std::size(Model::input_names);
  static_assert(std::size(Model::input_defaults) == width,
                "cubby: input_names and input_defaults must have the same length");
  const detail::call<Space> call("cubby::inputs_by_name", detail::any_device, stream);
  call.check_length("input_names", width, detail::model::dimensions_of(model).inputs);
  auto inputs = detail::model::allocate_inputs<T>(call, detail::checked_bytes(members, width));
  std::vector<bool> given(width);
  const auto write = [&](std::size_t place, const T* values, std::size_t stride, T value) {
    given[place] = true;
    if (members == 0) return;
    detail::for_each_index(
        call, members,
        detail::model::write_input_op<T>{inputs.data() + place, width, values, stride, value});
  };
  for (const auto& column : columns) {
    const auto places = detail::model::places_of(call, "input", Model::input_names, column.name);
    if (given[places[0]]) call.fail("the input '", column.name, "' is given twice");
    if (column.size) call.check_length(column.name.c_str(), *column.size, members * places.size());
    auto copy = detail::allocate<T>(call, column.size.value_or(0), nullptr);
    if (!copy.empty()) call.copy_bytes(copy.data(), column.values, copy.size() * sizeof(T));
    for (std::size_t i = 0; i < places.size(); ++i) {
      write(places[i], copy.empty() ? nullptr : copy.data() + i, places.size(), column.value);
    }
  }
  for (std::size_t i = 0; i < width; ++i) {
    if (!given[i]) write(i, nullptr, 0, static_cast<T>(Model::input_defaults[i]));
  }
  call.wait();
  return inputs;
}

/// Returns the indices of inputs for `with_respect_to`, by `input_names`. A vector's name gives all
/// its elements.
///
/// @throws invalid_argument For a name that is unknown.
template <class Model>
[[nodiscard]] std::vector<std::uint32_t> input_indices(
    const Model& /*model*/, std::initializer_list<std::string_view> names) {
  const detail::named_call call("cubby::input_indices", cudaStream_t{});
  std::vector<std::uint32_t> indices;
  for (const std::string_view name : names) {
    const auto places = detail::model::places_of(call, "input", Model::input_names, name);
    indices.insert(indices.end(), places.begin(), places.end());
  }
  return indices;
}

/// Returns the index of a state for a `dose`, by `static constexpr const char* state_names[]`.
///
/// @throws invalid_argument If no state has that name, or several have.
template <class Model>
[[nodiscard]] std::uint32_t state_index(const Model& /*model*/, std::string_view name) {
  const detail::named_call call("cubby::state_index", cudaStream_t{});
  const auto places = detail::model::places_of(call, "state", Model::state_names, name);
  if (places.size() != 1) call.fail("'", name, "' names ", places.size(), " states");
  return places[0];
}

}  // namespace cubby
