// The body of a `model_batch`: owns the members' work arrays, checks a call's arguments, and runs
// it in a kernel or on CPU threads.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/core/detail/runtime/arena.cuh>
#include <cubby/model/detail/batch_kernels.cuh>
#include <cubby/model/detail/coloring.cuh>
#include <cubby/model/detail/module.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>

namespace cubby::detail::model {

template <class Model, class Space>
class batch_engine {
  using T = typename Model::value_type;
  static constexpr bool runs_on_device = is_device<Space> && !is_external<Model>;
  /// Where the model runs.
  using work_space = std::conditional_t<runs_on_device, device_space, host_space>;

 public:
  /// `patterns` may be null.
  batch_engine(const call<Space>& call, const Model& model, std::size_t members,
               std::shared_ptr<const model_patterns> patterns, std::size_t threads,
               const resource_ptr<Space>& resource)
      : model_(model),
        size_(dimensions_of(adapt(model))),
        members_(members),
        device_(call.device()),
        workers_(threads),
        patterns_(std::move(patterns)) {
    if (size_.states == 0) call.fail("the model has no states");
    if (members > max_value<u32>) {
      call.template fail<capacity_error>("a batch has fewer than 2^32 members, not ", members);
    }
    allocate_work(call, resource);
    if (patterns_) prepare_patterns(call);
    if constexpr (has_set_constants<Model>) {
      for_each_index(call, 1, set_constants_op<Model>{model});
    }
  }

  /// Runs a call sequence for every member, and waits. `u`, `in` or `out` is empty if the sequence
  /// does not take it.
  template <class Sequence, class Time, class States, class In, class Out>
  void run(const char* name, const Sequence& sequence, const Time& t, const States& u,
           const char* in_name, const In& in, Out& out, cuda::stream_ref stream) {
    const call<Space> call(name, device_, stream);
    enqueue(call, sequence, t, u, in_name, in, out);
    if (runs_on_device) call.wait();
    check_patterns();
  }

  /// The same without waiting. The first three are the types that the caller's forwarding
  /// references deduced.
  template <class States, class In, class Out, class Sequence>
  void run_async(const char* name, const Sequence& sequence,
                 const sparse::scalar_argument<T, Space>& t,
                 const std::remove_reference_t<States>& u, const char* in_name,
                 const std::remove_reference_t<In>& in, std::remove_reference_t<Out>& out,
                 cuda::stream_ref stream) {
    static_assert(runs_on_device || !is_device<Space>,
                  "cubby: a model that runs on the CPU has no _async calls in the device space");
    refuse_dangling<States>();
    refuse_dangling<In>();
    const call<Space> call(name, device_, stream, capture::allowed);
    enqueue(call, sequence, t, u, in_name, in, out);
    keep_temporaries<Space, States, In, Out>(device_, stream, u, in, out);
    t.keep(device_, stream);
  }

  /// The call sequence for the values of J, or else of M.
  template <bool Jacobian>
  [[nodiscard]] matrix_values<Jacobian> values_of() {
    if (!patterns_) throw invalid_argument("cubby::model_batch: this call needs options.sparsity");
    return {entries_[Jacobian ? 1 : 0], &bad_rows_[Jacobian ? 1 : 0]};
  }

  /// Throws if an evaluation has met an entry outside the patterns.
  void check_patterns() {
    if (!patterns_) return;
    check_pattern("cubby::model_batch", "M", bad_rows_[0]);
    check_pattern("cubby::model_batch", "J", bad_rows_[1]);
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<work_space>(stream, data_, scratch_, colors_[0], colors_[1]);
    set_streams<Space>(stream, bad_rows_);
  }

 private:
  void allocate_work(const call<Space>& call, const resource_ptr<Space>& resource) {
    const std::size_t data = checked_bytes(members_, size_.data);
    if constexpr (runs_on_device == is_device<Space>) {
      data_ = allocate<T>(call, data, resource);
    } else {
      data_ = host_buffer<T>(data);
    }
    if constexpr (runs_on_device) {
      if (!small_workspace<T>::fits(size_)) {
        const std::size_t workers = large_launch::of<Model>(call, size_, members_).workers;
        scratch_ = allocate<T>(call, workers * large_workspace<T>::scratch_length(size_), resource);
      }
    }
    detail::call<work_space>(call.name(), device_, call.stream())
        .fill_bytes(data_.data(), 0, data * sizeof(T));
  }

  void prepare_patterns(const call<Space>& call) {
    if (const std::size_t states = patterns_->jacobian.csr.rows(); states != size_.states) {
      call.fail("the sparsity is for ", states, " states, but the model has ", size_.states);
    }
    bad_rows_ = staging_for<u32>(call, 2);
    bad_rows_[0] = bad_rows_[1] = 0;
    entries_[0] = make_view(call, patterns_->mass, colors_[0]);
    entries_[1] = make_view(call, patterns_->jacobian, colors_[1]);
  }

  /// For kernels, first uploads the pattern into `copy`.
  colored_entries make_view([[maybe_unused]] const call<Space>& call,
                            const colored_pattern& pattern,
                            [[maybe_unused]] buffer<std::byte, work_space>& copy) const {
    colored_entries view = pattern.view();
    if constexpr (runs_on_device) {
      arena_layout arena;
      arena.add<u32>(size_.states);
      const std::size_t starts = arena.add<u32>(view.colors + 1);
      const std::size_t entries = arena.add<colored_entries::entry>(view.nnz);
      const std::size_t offsets = arena.add<std::int32_t>(size_.states + 1);
      const std::size_t columns = arena.add<std::int32_t>(view.nnz);
      copy = allocate<std::byte>(call, arena.bytes(), data_.resource());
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

  template <class Sequence, class Time, class States, class In, class Out>
  void enqueue(const call<Space>& call, const Sequence& sequence, const Time& t, const States& u,
               const char* in_name, const In& in, Out& out) {
    check_declared(call.name(), sequence, size_);
    const sequence_lengths lengths = sequence.lengths(size_);
    batch_job<T, decltype(adapt(model_)), Sequence> job{
        adapt(model_),
        sequence,
        members_,
        data_.data(),
        sparse::make_scalar<T>(call, "t", t, members_),
        input_of<T>(call, "u", u, members_ * lengths.state),
        input_of<T>(call, in_name, in, members_ * lengths.in),
        data_.data()};
    if constexpr (!std::is_same_v<Sequence, load_inputs>) {
      job.out = output_of<T>(call, "out", out, members_ * lengths.out);
    }
    if (overlap(out, u) || overlap(out, in)) call.fail("out shares memory with an argument");

    if constexpr (runs_on_device) {
      run_in_kernel(call, job, scratch_.data());
    } else if constexpr (is_device<Space>) {
      run_through_host(call, workers_, job);
    } else {
      run_on_threads(workers_, job);
    }
  }

  Model model_;
  model_dimensions size_;
  std::size_t members_;
  int device_;
  executor workers_;
  std::shared_ptr<const model_patterns> patterns_;
  buffer<T, work_space> data_;
  buffer<T, work_space> scratch_;
  /// Each of these three is for M, and then for J.
  buffer<std::byte, work_space> colors_[2];
  colored_entries entries_[2] = {};
  host_buffer<u32> bad_rows_;
};

}  // namespace cubby::detail::model
