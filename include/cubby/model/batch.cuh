#pragma once

#include <optional>

#include <cubby/model/detail/batch_run.cuh>
#include <cubby/model/matrices.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>

namespace cubby {

/// Many systems of one model, each with its own inputs. The calls mean what `model_instance`'s do,
/// and a batch serves one stream at a time.
///
/// Every range is contiguous, has the model's `value_type`, and holds the members' vectors one
/// after another, in `Space`. So its length is `size()` times the one that `model_instance` takes.
/// A time `t` is a number, or a range with one for each member. An output that overlaps `u` or
/// another vector throws `invalid_argument`.
///
/// `Model` is a trivially copyable struct with a `value_type`, and with `__host__ __device__`
/// members, const or static, named and declared as in the 25-symbol interface. It needs only those
/// that the calls made of it use. If it shares its loops by `thread_id` and `thread_dim`, it
/// declares `static constexpr bool threaded = true`, and each large system then gets a block.
///
/// `Model` may also be an `external_model`, which runs on CPU threads. In the device space, plain
/// calls then fetch its arguments and upload its results, and there are no `_async` evaluations.
template <class Model, class Space = device_space>
class model_batch {
  using T = typename Model::value_type;
  using call = detail::call<Space>;
  using scalar_argument = detail::sparse::scalar_argument<T, Space>;
  static constexpr bool in_kernels = detail::is_device<Space> && !detail::is_external<Model>;
  /// Where the model runs.
  using work_space = std::conditional_t<in_kernels, device_space, host_space>;
  static constexpr model_function default_function = model_function::rhs;

  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "cubby: a model computes in float or double");
  static_assert(detail::is_external<Model> || std::is_trivially_copyable_v<Model>,
                "cubby: a model must be trivially copyable");

 public:
  /// The precision, the space, and what `patterns` returns.
  using value_type = T;
  using space_type = Space;
  using matrices_type = model_matrices<T, Space>;

  /// None need be set.
  struct options {
    /// Needed for the values of J, M and M - gamma J.
    std::optional<model_sparsity> sparsity = {};
    /// For a model that runs on the CPU. 0 means one a core, up to 16.
    std::size_t threads = 0;
  };

  /// Makes a batch of `members` systems, and waits until it is ready.
  ///
  /// @param inputs Every member's p: `members * dimensions().inputs` values in `Space`.
  /// @throws invalid_argument If the model has no states.
  /// @throws capacity_error For 2^32 members or more.
  template <class Inputs, class Stream = cudaStream_t, detail::if_stream<Stream> = 0>
  model_batch(const Model& model, std::size_t members, const Inputs& inputs,
              const Stream& stream = {})
      : model_batch(model, members, inputs, options{}, nullptr, stream) {}

  /// The same with settings.
  ///
  /// @throws invalid_argument Also if the sparsity is for another number of states.
  template <class Inputs>
  model_batch(const Model& model, std::size_t members, const Inputs& inputs,
              const options& settings, cuda::stream_ref stream = cudaStream_t{})
      : model_batch(model, members, inputs, settings, nullptr, stream) {}

  /// The same with both settings and a resource.
  template <class Inputs>
  model_batch(const Model& model, std::size_t members, const Inputs& inputs,
              const options& settings, const resource_ptr<Space>& resource,
              cuda::stream_ref stream = cudaStream_t{})
      : model_(model),
        size_(detail::dimensions_of(detail::calls_of(model))),
        members_(members),
        sparsity_(settings.sparsity),
        workers_(std::make_unique<detail::executor>(settings.threads)) {
    const call call("cubby::model_batch", detail::any_device, stream);
    if (size_.states == 0) call.fail("the model has no states");
    if (members > detail::max_value<detail::u32>) {
      call.template fail<capacity_error>("a batch has fewer than 2^32 members, not ", members);
    }
    factors_ = detail::allocate<T>(call, sparsity_ ? members : 0, resource);
    allocate_work(call);
    if (sparsity_) prepare_matrices(call, *sparsity_);
    if constexpr (detail::detected<detail::constants_result, Model>) {
      detail::for_each_index(call, 1, detail::set_model_constants<Model>{model});
    }
    set_inputs(inputs, stream);
  }

  /// The number of members, and the dimensions of each.
  [[nodiscard]] std::size_t size() const { return members_; }
  [[nodiscard]] model_dimensions dimensions() const { return size_; }

  /// The patterns that the members' values of J and M follow, and in `plan()` that of M - gamma J.
  ///
  /// @throws invalid_argument If the batch was made without `options::sparsity`.
  [[nodiscard]] const matrices_type& patterns() const& {
    if (!matrices_) throw invalid_argument("cubby::model_batch: this call needs options.sparsity");
    return *matrices_;
  }

  /// They would be gone with a temporary batch.
  void patterns() const&& = delete;

  /// Replaces every member's p by `dimensions().inputs` values of `inputs`.
  template <class Inputs>
  void set_inputs(const Inputs& inputs, cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::set_inputs", detail::take_inputs{}, T{}, none, "inputs", inputs, data_,
              stream);
  }

  /// The same without waiting. Can be captured.
  template <class Inputs>
  void set_inputs_async(Inputs&& inputs, cuda::stream_ref stream = cudaStream_t{}) {
    run<false, Inputs>("cubby::set_inputs_async", detail::take_inputs{}, T{}, none, "inputs",
                       inputs, data_, stream);
    keep<Inputs>(stream, inputs);
  }

  /// Writes each member's u0 to `out`, which has `dimensions().states` values a member.
  template <class Out>
  void initial_state(Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::initial_state", detail::initial_value{}, T{}, none, "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Out>
  void initial_state_async(Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    run<false>("cubby::initial_state_async", detail::initial_value{}, T{}, none, "", none, out,
               stream);
    keep<Out>(stream, out);
  }

  /// Evaluates each member's f(t, u), where f is the right-hand side unless another `Function` is
  /// named.
  ///
  /// @param t A number, or a range with one for each member.
  /// @param u `dimensions().states` values for each member.
  /// @param out Room for each member's f: its `states`, `outputs` or `stops` values.
  /// @throws invalid_argument If `Function` is `reset` and the model has none.
  template <model_function Function = default_function, class Time, class States, class Out>
  void evaluate(const Time& t, const States& u, Out&& out,
                cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::evaluate", declared<detail::function_value, Function>(), t, u, "", none, out,
              stream);
  }

  /// The same without waiting. Can be captured.
  template <model_function Function = default_function, class States, class Out>
  void evaluate_async(scalar_argument t, States&& u, Out&& out,
                      cuda::stream_ref stream = cudaStream_t{}) {
    run<false, States>("cubby::evaluate_async", declared<detail::function_value, Function>(), t, u,
                       "", none, out, stream);
    keep<States, Out>(stream, u, out);
    t.keep(device(), stream);
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUBBY_DETAIL_PRODUCT(name, recipe, vector)                                                 \
  template <model_function Function = default_function, class Time, class States, class Vectors,   \
            class Out>                                                                             \
  void name(const Time& t, const States& u, const Vectors& vector, Out&& out,                      \
            cuda::stream_ref stream = cudaStream_t{}) {                                            \
    run<true>("cubby::" #name, declared<detail::recipe, Function>(), t, u, #vector, vector, out,   \
              stream);                                                                             \
  }                                                                                                \
  template <model_function Function = default_function, class States, class Vectors, class Out>    \
  void name##_async(scalar_argument t, States&& u, Vectors&& vector, Out&& out,                    \
                    cuda::stream_ref stream = cudaStream_t{}) {                                    \
    run<false, States, Vectors>("cubby::" #name "_async", declared<detail::recipe, Function>(), t, \
                                u, #vector, vector, out, stream);                                  \
    keep<States, Vectors, Out>(stream, u, vector, out);                                            \
    t.keep(device(), stream);                                                                      \
  }

  /// Computes for each member the product that `model_instance` has under the same name. They are
  /// `jvp(t, u, v, out)`, `vjp(t, u, w, out)`, `input_jvp(t, u, dp, out)` and `input_vjp(t, u, w,
  /// out)`, and each has an `_async` form that can be captured.
  CUBBY_DETAIL_PRODUCT(jvp, state_forward, v)
  CUBBY_DETAIL_PRODUCT(vjp, state_reverse, w)
  CUBBY_DETAIL_PRODUCT(input_jvp, input_forward, dp)
  CUBBY_DETAIL_PRODUCT(input_vjp, input_reverse, w)
  // NOLINTEND(bugprone-macro-parentheses)
#undef CUBBY_DETAIL_PRODUCT

  /// Writes each member's M v to `out`. Both ranges have `dimensions().states` values a member.
  template <class Time, class Vectors, class Out>
  void mass(const Time& t, const Vectors& v, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::mass", detail::mass_forward{}, t, none, "v", v, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Vectors, class Out>
  void mass_async(scalar_argument t, Vectors&& v, Out&& out,
                  cuda::stream_ref stream = cudaStream_t{}) {
    run<false, Vectors>("cubby::mass_async", detail::mass_forward{}, t, none, "v", v, out, stream);
    keep<Vectors, Out>(stream, v, out);
    t.keep(device(), stream);
  }

  /// Evaluates each member's J at (t, u).
  ///
  /// @param out Room for `patterns().jacobian().nnz()` values a member, in that matrix's order.
  /// @throws invalid_argument If the batch has no sparsity, or a member has an entry outside the
  ///     pattern. After an `_async` call, the batch's next plain call throws the second.
  template <class Time, class States, class Out>
  void jacobian_values(const Time& t, const States& u, Out&& out,
                       cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::jacobian_values", values_of<true>(), t, u, "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class States, class Out>
  void jacobian_values_async(scalar_argument t, States&& u, Out&& out,
                             cuda::stream_ref stream = cudaStream_t{}) {
    run<false, States>("cubby::jacobian_values_async", values_of<true>(), t, u, "", none, out,
                       stream);
    keep<States, Out>(stream, u, out);
    t.keep(device(), stream);
  }

  /// Evaluates each member's M at `t`, with the errors of `jacobian_values`.
  ///
  /// @param out Room for `patterns().mass().nnz()` values a member, in that matrix's order.
  template <class Time, class Out>
  void mass_values(const Time& t, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    run<true>("cubby::mass_values", values_of<false>(), t, none, "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Out>
  void mass_values_async(scalar_argument t, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    run<false>("cubby::mass_values_async", values_of<false>(), t, none, "", none, out, stream);
    keep<Out>(stream, out);
    t.keep(device(), stream);
  }

  /// Forms each member's M - gamma J.
  ///
  /// @param gamma A number, or a range with one for each member.
  /// @param mass,jacobian What `mass_values` and `jacobian_values` wrote. Either may instead hold
  ///     one array for all the members.
  /// @param out Room for `patterns().plan().nnz()` values a member, in that plan's order.
  /// @throws invalid_argument If the batch has no sparsity.
  template <class Gamma, class Mass, class Jacobian, class Out>
  void iteration_values(const Gamma& gamma, const Mass& mass, const Jacobian& jacobian, Out&& out,
                        cuda::stream_ref stream = cudaStream_t{}) {
    const call call = begin("cubby::iteration_values", true, stream);
    iteration_values_async(gamma, mass, jacobian, out, stream);
    call.wait();
    check_patterns();
  }

  /// The same without waiting. Can be captured.
  template <class Mass, class Jacobian, class Out>
  void iteration_values_async(scalar_argument gamma, Mass&& mass, Jacobian&& jacobian, Out&& out,
                              cuda::stream_ref stream = cudaStream_t{}) {
    const call call = begin("cubby::iteration_values", false, stream);
    const auto& plan = patterns().plan();
    const auto run_with = [&](const auto& factor) {
      plan.run_batch_async(members_, T{1}, std::forward<Mass>(mass), factor,
                           std::forward<Jacobian>(jacobian), out, stream);
      keep<Out>(stream, out);
      gamma.keep(device(), stream);
    };
    const auto given = detail::sparse::make_scalar<T>(call, "gamma", gamma, members_);
    if (given.address == nullptr) return run_with(-given.value);
    detail::for_each_index(call, members_, detail::negate_scalar<T>{given, factors_.data()});
    run_with(factors_);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return factors_.resource(); }
  [[nodiscard]] int device() const { return factors_.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<work_space>(stream, data_, scratch_, colors_[0], colors_[1]);
    detail::set_streams<Space>(stream, factors_, short_rows_);
    if (matrices_) matrices_->set_stream(stream);
  }

 private:
  static constexpr std::array<T, 0> none{};

  [[nodiscard]] call begin(const char* name, bool plain, cuda::stream_ref stream) const {
    if (!workers_) throw invalid_argument(detail::message(name, ": the batch was moved from"));
    return {name, device(), stream, plain ? detail::capture::refused : detail::capture::allowed};
  }

  template <class... Given>
  void keep(cuda::stream_ref stream, const std::remove_reference_t<Given>&... arguments) const {
    detail::keep_temporaries<Space, Given...>(device(), stream, arguments...);
  }

  void allocate_work(const call& call) {
    using namespace detail;
    const std::size_t data = checked_bytes(members_, size_.data);
    if constexpr (in_kernels) {
      data_ = allocate<T>(call, data, resource());
      if (!small_workspace<T>::holds(size_)) {
        const std::size_t workers = large_launch::of<Model>(call, size_, members_).workers;
        scratch_ =
            allocate<T>(call, workers * large_workspace<T>::scratch_length(size_), resource());
      }
    } else {
      data_ = host_buffer<T>(data, resource_of<host_space>(factors_));
    }
    detail::call<work_space>(call.name(), device(), call.stream())
        .fill_bytes(data_.data(), 0, data * sizeof(T));
  }

  void prepare_matrices(const call& call, const model_sparsity& sparsity) {
    if (sparsity.states() != size_.states) {
      call.fail("the sparsity is for ", sparsity.states(), " states, but the model has ",
                size_.states);
    }
    matrices_.emplace(sparsity, resource(), call.stream());
    short_rows_ = detail::staging_for<detail::u32>(call, 2);
    short_rows_[0] = short_rows_[1] = 0;
    const auto& patterns = *detail::access::memory(sparsity);
    entries_[0] = within_reach(call, patterns.mass, colors_[0]);
    entries_[1] = within_reach(call, patterns.jacobian, colors_[1]);
  }

  detail::colored_entries within_reach([[maybe_unused]] const call& call,
                                       const detail::colored_pattern& pattern,
                                       [[maybe_unused]] buffer<std::byte, work_space>& copy) const {
    detail::colored_entries view = pattern.view();
    if constexpr (in_kernels) {
      detail::arena_layout arena;
      arena.add<detail::u32>(size_.states);
      const std::size_t starts = arena.add<detail::u32>(view.colors + 1);
      const std::size_t entries = arena.add<detail::colored_entries::entry>(view.nnz);
      const std::size_t offsets = arena.add<std::int32_t>(size_.states + 1);
      const std::size_t columns = arena.add<std::int32_t>(view.nnz);
      copy = detail::allocate<std::byte>(call, arena.bytes(), resource());
      const auto upload = [&](auto*& array, std::size_t count, std::size_t offset) {
        call.copy_bytes(copy.data() + offset, array, count * sizeof *array);
        array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(copy.data() + offset);
      };
      upload(view.column_colors, size_.states, 0);
      upload(view.color_starts, view.colors + 1, starts);
      upload(view.entries, view.nnz, entries);
      upload(view.offsets, size_.states + 1, offsets);
      upload(view.columns, view.nnz, columns);
    }
    return view;
  }

  template <bool Jacobian>
  [[nodiscard]] detail::matrix_values<Jacobian> values_of() {
    static_cast<void>(patterns());
    return {entries_[Jacobian ? 1 : 0], &short_rows_[Jacobian ? 1 : 0]};
  }

  void check_patterns() {
    if (!matrices_) return;
    detail::check_pattern("cubby::model_batch", "M", short_rows_[0]);
    detail::check_pattern("cubby::model_batch", "J", short_rows_[1]);
  }

  template <template <model_function> class Recipe, model_function Function>
  [[nodiscard]] Recipe<Function> declared() const {
    detail::check_declared<Function>("cubby::model_batch", size_);
    return {};
  }

  template <bool Plain, class... Given, class Recipe, class Time, class States, class In, class Out>
  void run(const char* name, const Recipe& recipe, const Time& t, const States& u,
           const char* in_name, const In& in, Out& out, cuda::stream_ref stream) {
    using namespace detail;
    static_assert(Plain || in_kernels || !is_device<Space>,
                  "cubby: a model that runs on the CPU has no _async calls in the device space");
    (refuse_dangling<Given>(), ...);
    const auto call = begin(name, Plain, stream);
    const recipe_lengths lengths = recipe.lengths(size_);
    batch_job<T, decltype(calls_of(model_)), Recipe> job{
        calls_of(model_),
        recipe,
        members_,
        data_.data(),
        sparse::make_scalar<T>(call, "t", t, members_),
        input_of<T>(call, "u", u, members_ * lengths.state),
        input_of<T>(call, in_name, in, members_ * lengths.in),
        data_.data()};
    if constexpr (!std::is_same_v<Recipe, take_inputs>) {
      job.out = output_of<T>(call, "out", out, members_ * lengths.out);
    }
    if (overlap(out, u) || overlap(out, in)) call.fail("out shares memory with an argument");

    if constexpr (in_kernels) {
      run_in_kernel(call, job, scratch_.data());
      if (Plain) call.wait();
    } else if constexpr (is_device<Space>) {
      run_through_host(call, *workers_, job);
    } else {
      run_on_threads(*workers_, job);
    }
    if (Plain) check_patterns();
  }

  Model model_;
  model_dimensions size_;
  std::size_t members_;
  std::optional<model_sparsity> sparsity_;
  std::optional<matrices_type> matrices_;
  std::unique_ptr<detail::executor> workers_;
  buffer<T, Space> factors_;
  buffer<T, work_space> data_;
  buffer<T, work_space> scratch_;
  /// For M, then for J.
  buffer<std::byte, work_space> colors_[2];
  detail::colored_entries entries_[2] = {};
  host_buffer<detail::u32> short_rows_;
};

}  // namespace cubby
