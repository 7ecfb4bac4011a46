#pragma once

#include <optional>

#include <cubby/model/detail/batch_engine.cuh>
#include <cubby/model/matrices.cuh>

namespace cubby {

/// Many systems of one model, each with its own inputs. The calls mean what `model_instance`'s do,
/// and a batch serves one thread and one stream at a time. Results repeat from run to run if the
/// model's do. It keeps each member's `data`, and scratch for the large systems that run at once.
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
/// The struct may have data members, and is copied to kernels. A system is large if it has over 16
/// states, inputs, outputs or stops, or over 64 data, and it then works in global memory. A smaller
/// one works in registers if `get_dims` gives constants.
///
/// `Model` may also be an `external_model`, which runs on CPU threads. In the device space, plain
/// calls then fetch its arguments and upload its results, and there are no `_async` evaluations.
template <class Model, class Space = device_space>
class model_batch {
  using T = typename Model::value_type;
  using call = detail::call<Space>;
  using scalar_argument = detail::sparse::scalar_argument<T, Space>;
  using engine_type = detail::model::batch_engine<Model, Space>;
  using no_range = const std::array<T, 0>&;
  static constexpr model_function default_function = model_function::rhs;

  static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>,
                "cubby: a model computes in float or double");
  static_assert(detail::model::is_external<Model> || std::is_trivially_copyable_v<Model>,
                "cubby: a model must be trivially copyable");

 public:
  /// The precision, the space, and what `patterns` returns.
  using value_type = T;
  using space_type = Space;
  using matrices_type = model_matrices<T, Space>;

  /// Every option has a default.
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
      : size_(detail::model::dimensions_of(detail::model::adapt(model))), members_(members) {
    const call call("cubby::model_batch", detail::any_device, stream);
    const auto& sparsity = settings.sparsity;
    engine_ = std::make_unique<engine_type>(call, model, members,
                                            sparsity ? detail::access::memory(*sparsity) : nullptr,
                                            settings.threads, resource);
    factors_ = detail::allocate<T>(call, sparsity ? members : 0, resource);
    if (sparsity) matrices_.emplace(*sparsity, factors_.resource(), stream);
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

  /// The reference would dangle.
  void patterns() const&& = delete;

  /// Replaces every member's p by `dimensions().inputs` values of `inputs`.
  template <class Inputs>
  void set_inputs(const Inputs& inputs, cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::set_inputs", detail::model::load_inputs{}, T{}, none,
                 "inputs", inputs, none, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Inputs>
  void set_inputs_async(Inputs&& inputs, cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<no_range, Inputs, no_range>("cubby::model_batch::set_inputs_async",
                                                            detail::model::load_inputs{}, T{}, none,
                                                            "inputs", inputs, none, stream);
  }

  /// Writes each member's u0 to `out`, which has `dimensions().states` values a member.
  template <class Out>
  void initial_state(Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::initial_state", detail::model::initial_state{}, T{}, none, "",
                 none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Out>
  void initial_state_async(Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<no_range, no_range, Out>("cubby::model_batch::initial_state_async",
                                                         detail::model::initial_state{}, T{}, none,
                                                         "", none, out, stream);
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
    engine().run("cubby::model_batch::evaluate", detail::model::function_value<Function>{}, t, u,
                 "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <model_function Function = default_function, class States, class Out>
  void evaluate_async(scalar_argument t, States&& u, Out&& out,
                      cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, no_range, Out>("cubby::model_batch::evaluate_async",
                                                       detail::model::function_value<Function>{}, t,
                                                       u, "", none, out, stream);
  }

  /// Computes each member's (df/du) v. The `_async` form can be captured.
  template <model_function Function = default_function, class Time, class States, class In,
            class Out>
  void jvp(const Time& t, const States& u, const In& v, Out&& out,
           cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::jvp", detail::model::state_jvp<Function>{}, t, u, "v", v, out,
                 stream);
  }
  template <model_function Function = default_function, class States, class In, class Out>
  void jvp_async(scalar_argument t, States&& u, In&& v, Out&& out,
                 cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, In, Out>("cubby::model_batch::jvp_async",
                                                 detail::model::state_jvp<Function>{}, t, u, "v", v,
                                                 out, stream);
  }

  /// Computes each member's (df/du)' w. The `_async` form can be captured.
  template <model_function Function = default_function, class Time, class States, class In,
            class Out>
  void vjp(const Time& t, const States& u, const In& w, Out&& out,
           cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::vjp", detail::model::state_vjp<Function>{}, t, u, "w", w, out,
                 stream);
  }
  template <model_function Function = default_function, class States, class In, class Out>
  void vjp_async(scalar_argument t, States&& u, In&& w, Out&& out,
                 cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, In, Out>("cubby::model_batch::vjp_async",
                                                 detail::model::state_vjp<Function>{}, t, u, "w", w,
                                                 out, stream);
  }

  /// Computes each member's (df/dp) dp, with the state held. The `_async` form can be captured.
  template <model_function Function = default_function, class Time, class States, class In,
            class Out>
  void input_jvp(const Time& t, const States& u, const In& dp, Out&& out,
                 cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::input_jvp", detail::model::input_jvp<Function>{}, t, u, "dp",
                 dp, out, stream);
  }
  template <model_function Function = default_function, class States, class In, class Out>
  void input_jvp_async(scalar_argument t, States&& u, In&& dp, Out&& out,
                       cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, In, Out>("cubby::model_batch::input_jvp_async",
                                                 detail::model::input_jvp<Function>{}, t, u, "dp",
                                                 dp, out, stream);
  }

  /// Computes each member's (df/dp)' w, with the state held. The `_async` form can be captured.
  template <model_function Function = default_function, class Time, class States, class In,
            class Out>
  void input_vjp(const Time& t, const States& u, const In& w, Out&& out,
                 cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::input_vjp", detail::model::input_vjp<Function>{}, t, u, "w",
                 w, out, stream);
  }
  template <model_function Function = default_function, class States, class In, class Out>
  void input_vjp_async(scalar_argument t, States&& u, In&& w, Out&& out,
                       cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, In, Out>("cubby::model_batch::input_vjp_async",
                                                 detail::model::input_vjp<Function>{}, t, u, "w", w,
                                                 out, stream);
  }

  /// Writes each member's M v to `out`. Both ranges have `dimensions().states` values a member.
  template <class Time, class Vectors, class Out>
  void mass(const Time& t, const Vectors& v, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::mass", detail::model::mass_product{}, t, none, "v", v, out,
                 stream);
  }

  /// The same without waiting. Can be captured.
  template <class Vectors, class Out>
  void mass_async(scalar_argument t, Vectors&& v, Out&& out,
                  cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<no_range, Vectors, Out>("cubby::model_batch::mass_async",
                                                        detail::model::mass_product{}, t, none, "v",
                                                        v, out, stream);
  }

  /// Evaluates each member's J at (t, u).
  ///
  /// @param out Room for `patterns().jacobian().nnz()` values a member, in that matrix's order.
  /// @throws invalid_argument If the batch has no sparsity, or a member has an entry outside the
  ///     pattern. After an `_async` call, the batch's next plain call throws the second.
  template <class Time, class States, class Out>
  void jacobian_values(const Time& t, const States& u, Out&& out,
                       cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::jacobian_values", engine().template values_of<true>(), t, u,
                 "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class States, class Out>
  void jacobian_values_async(scalar_argument t, States&& u, Out&& out,
                             cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<States, no_range, Out>("cubby::model_batch::jacobian_values_async",
                                                       engine().template values_of<true>(), t, u,
                                                       "", none, out, stream);
  }

  /// Evaluates each member's M at `t`, with the errors of `jacobian_values`.
  ///
  /// @param out Room for `patterns().mass().nnz()` values a member, in that matrix's order.
  template <class Time, class Out>
  void mass_values(const Time& t, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    engine().run("cubby::model_batch::mass_values", engine().template values_of<false>(), t, none,
                 "", none, out, stream);
  }

  /// The same without waiting. Can be captured.
  template <class Out>
  void mass_values_async(scalar_argument t, Out&& out, cuda::stream_ref stream = cudaStream_t{}) {
    engine().template run_async<no_range, no_range, Out>("cubby::model_batch::mass_values_async",
                                                         engine().template values_of<false>(), t,
                                                         none, "", none, out, stream);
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
    const call call("cubby::model_batch::iteration_values", device(), stream);
    iteration_values_async(gamma, mass, jacobian, out, stream);
    call.wait();
    engine().check_patterns();
  }

  /// The same without waiting. Can be captured.
  template <class Mass, class Jacobian, class Out>
  void iteration_values_async(scalar_argument gamma, Mass&& mass, Jacobian&& jacobian, Out&& out,
                              cuda::stream_ref stream = cudaStream_t{}) {
    static_cast<void>(engine());
    const call call("cubby::model_batch::iteration_values", device(), stream,
                    detail::capture::allowed);
    const auto& plan = patterns().plan();
    const auto run_with = [&](const auto& factor) {
      plan.run_batch_async(members_, T{1}, std::forward<Mass>(mass), factor,
                           std::forward<Jacobian>(jacobian), out, stream);
      detail::keep_temporaries<Space, Out>(device(), stream, out);
      gamma.keep(device(), stream);
    };
    const auto given = detail::sparse::make_scalar<T>(call, "gamma", gamma, members_);
    if (given.address == nullptr) return run_with(-given.value);
    detail::for_each_index(call, members_, detail::model::negate_scalar<T>{given, factors_.data()});
    run_with(factors_);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return factors_.resource(); }
  [[nodiscard]] int device() const { return factors_.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    if (engine_) engine_->set_stream(stream);
    detail::set_streams<Space>(stream, factors_);
    if (matrices_) matrices_->set_stream(stream);
  }

 private:
  static constexpr std::array<T, 0> none{};

  [[nodiscard]] engine_type& engine() const {
    if (!engine_) throw invalid_argument("cubby::model_batch: the batch was moved from");
    return *engine_;
  }

  model_dimensions size_;
  std::size_t members_;
  std::unique_ptr<engine_type> engine_;
  std::optional<matrices_type> matrices_;
  /// Each member's -gamma.
  buffer<T, Space> factors_;
};

}  // namespace cubby
