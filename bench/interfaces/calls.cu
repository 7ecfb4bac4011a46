// The C++ and C times for sweep.py, on the inputs that it leaves in CUBBY_BENCH_INPUTS.
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <cubby.h>

#include <cubby/cubby.cuh>
#include <cubby/hash/renumber.cuh>

#include "harness.cuh"
#include "model/stiff_systems.cuh"

namespace bench {
namespace interfaces {

using key = std::int64_t;
using calls = std::map<std::string, action>;

template <class T>
buffer<T> input(const char* name) {
  const auto path = std::filesystem::path(std::getenv("CUBBY_BENCH_INPUTS")) / name;
  std::vector<T> items(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(items.data()),
            static_cast<std::streamsize>(items.size() * sizeof(T)));
  return cubby::to_device(items, stream());
}

void check_c(cubby_status status) { require(status == CUBBY_OK, cubby_last_error()); }

results time_each(const calls& all) {
  results times{{"cubby", 0}};
  for (const auto& [name, call] : all) times["cubby"] += times[name] = wall_ms(call, [] {}, 15);
  return times;
}

using c_map = std::unique_ptr<cubby_map, void (*)(cubby_map*)>;

c_map new_c_map() {
  cubby_map_config config;
  cubby_map_config_defaults(&config);
  cubby_map* map = nullptr;
  check_c(cubby_map_create(&config, &map));
  return {map, cubby_map_destroy};
}

results map_calls() {
  using map = cubby::gpu_hash_map<key, double>;
  const auto keys = input<key>("keys");
  const auto values = input<double>("values");
  const auto distinct = input<key>("distinct");
  const auto absent = input<key>("absent");
  const std::size_t n = keys.size();
  const cudaStream_t on = stream();
  buffer<double> out(n, on);
  buffer<key> labels(n, on);
  buffer<bool> found(n, on);
  const auto empty = [&] { return map(0, on); };
  map full = empty();
  full.insert(keys, values, on);
  cubby::gpu_hash_map<key, key> merges(0, on);
  merges.insert(distinct, distinct, on);
  const cubby::remap_table table(merges, on);
  const auto c_insert = [&](auto insert, const c_map& into) {
    check_c(insert(into.get(), keys.data(), values.data(), n, nullptr, on));
  };
  const c_map c_full = new_c_map();
  c_insert(cubby_map_insert, c_full);
  const double missing = -1;
  return time_each({
      {"insert", [&] { empty().insert(keys, values, on); }},
      {"insert in C", [&] { c_insert(cubby_map_insert, new_c_map()); }},
      {"insert_or_assign", [&] { empty().insert_or_assign(keys, values, cubby::last_wins, on); }},
      {"insert_or_assign in C", [&] { c_insert(cubby_map_insert_or_assign, new_c_map()); }},
      {"insert_or_apply", [&] { empty().insert_or_apply(keys, values, cubby::sum{}, on); }},
      {"insert_or_apply, one value", [&] { empty().insert_or_apply(keys, 1.0, cubby::sum{}, on); }},
      {"lookup", [&] { full.lookup(keys, out, missing, on); }},
      {"lookup in C",
       [&] {
         check_c(cubby_map_lookup(c_full.get(), keys.data(), n, out.data(), nullptr, &missing, on));
       }},
      {"contains", [&] { full.contains(keys, found, on); }},
      {"erase", [&] { full.erase(absent, on); }},
      {"erase in C",
       [&] { check_c(cubby_map_erase(c_full.get(), absent.data(), n, nullptr, on)); }},
      {"arrays", [&] { (void)full.retrieve_all(on); }},
      {"remap", [&] { cubby::remap(table, keys, labels, cubby::throw_on_missing, on); }},
      {"renumber", [&] { (void)cubby::renumber(keys, labels, cubby::zero_label::keep, on); }},
  });
}

results relational_calls() {
  const auto keys = input<key>("keys");
  const auto values = input<double>("values");
  const auto distinct = input<key>("distinct");
  const auto rows = input<int>("rows");
  const cudaStream_t on = stream();
  const cubby::any_column key_column{cubby::data_type::int64, keys.data(), keys.size()};
  const cubby::any_column value_column{cubby::data_type::float64, values.data(), values.size()};
  const cubby::any_column build{cubby::data_type::int64, distinct.data(), distinct.size()};
  buffer<int> ids(keys.size(), on);
  buffer<bool> found(keys.size(), on);
  const auto factorize = [&] {
    cubby::key_index<key> index(0, on);
    index.insert(keys, ids, cubby::first_appearance, on);
    return index;
  };
  const auto index = factorize();
  cubby::group_by_options options;
  options.in_order = true;
  const auto group_by = [&](cubby::aggregate_kind kind) {
    (void)cubby::group_by({key_column}, {{kind, value_column}}, options, on);
  };
  return time_each({
      {"factorize", factorize},
      {"KeyIndex.lookup", [&] { index.lookup(keys, ids, on); }},
      {"group_by, a mean", [&] { group_by(cubby::aggregate_kind::mean); }},
      {"group_by, a median", [&] { group_by(cubby::aggregate_kind::median); }},
      {"join", [&] { (void)cubby::join({key_column}, {build}, cubby::join_kind::inner, on); }},
      {"isin", [&] { cubby::isin({key_column}, {build}, found, on); }},
      {"take", [&] { (void)cubby::take(values, rows, 0.0, on); }},
  });
}

results sparse_calls() {
  const auto offsets = input<int>("indptr");
  const auto columns = input<int>("indices");
  const auto rows = input<int>("entry_rows");
  const auto values = input<double>("data");
  const auto x = input<double>("x");
  const auto block = input<double>("block");
  const auto chosen = input<int>("chosen");
  const std::size_t n = x.size();
  const cudaStream_t on = stream();
  const cubby::csr_view<const double> a(n, n, values.size(), offsets.data(), columns.data(),
                                        values.data());
  const auto t = cubby::transpose(a, on);
  const auto in_c = [&](const auto& m) {
    return cubby_csr{CUBBY_DEVICE,
                     CUBBY_FLOAT64,
                     0,
                     n,
                     n,
                     m.nnz(),
                     m.row_offsets().data(),
                     m.column_indices().data(),
                     m.values().data()};
  };
  const cubby_csr c_a = in_c(a);
  const cubby_csr c_t = in_c(t);
  const std::vector<cubby::csr_term<double>> terms{a, t, a};
  const std::vector<double> scalars{1, 2, 3};
  const cubby::linear_combination_plan sum(std::vector<cubby::csr_term<double>>{a, a, a}, on);
  const cubby::spgemm_plan square(a, a, on);
  const cubby::galerkin_plan cube(a, a, on);
  const cubby::spmv_plan product(a, on);
  const cubby::assembly_plan<> mesh(n, n, rows, columns, on);
  buffer<double> out(std::max(cube.nnz(), block.size()), on);
  const auto first = [&](std::size_t size) { return cubby::span<double>(out.data(), size); };
  const auto dense = [&](auto* data) { return cuda::std::mdspan(data, n, block.size() / n); };
  const std::array each_values{a.values(), a.values(), a.values()};
  return time_each({
      {"geam", [&] { (void)cubby::geam(1.0, a, 1.0, t, on); }},
      {"geam in C",
       [&] {
         cubby_matrix* made = nullptr;
         check_c(cubby_geam(1, &c_a, 1, &c_t, &made, on));
         cubby_matrix_destroy(made);
       }},
      {"linear_combination", [&] { (void)cubby::linear_combination(scalars, terms, on); }},
      {"transpose", [&] { (void)cubby::transpose(a, on); }},
      {"submatrix", [&] { (void)cubby::submatrix(a, chosen, chosen, on); }},
      {"spmv", [&] { cubby::spmv(1.0, a, x, 0.0, first(n), on); }},
      {"spmm", [&] { cubby::spmm(1.0, a, dense(block.data()), 0.0, dense(out.data()), on); }},
      {"spgemm", [&] { (void)cubby::spgemm(a, a, on); }},
      {"galerkin_product", [&] { (void)cubby::galerkin_product(a, a, on); }},
      {"LinearCombinationPlan.run", [&] { sum.run(scalars, each_values, first(sum.nnz()), on); }},
      {"AssemblyPlan.run", [&] { mesh.run(values, first(mesh.nnz()), on); }},
      {"SpmvPlan.run", [&] { product.run(1.0, values, x, 0.0, first(n), on); }},
      {"SpgemmPlan.run", [&] { square.run(values, values, first(square.nnz()), on); }},
      {"GalerkinPlan.run", [&] { cube.run(values, values, first(cube.nnz()), on); }},
  });
}

results store_calls() {
  const auto ids = input<key>("ids");
  const auto rows = input<float>("embeddings");
  const auto absent = input<key>("absent");
  const std::size_t n = ids.size();
  const std::size_t width = rows.size() / n;
  const cudaStream_t on = stream();
  buffer<float> out(rows.size(), on);
  buffer<float> pooled(rows.size() / 10, on);
  const cubby::span<const key> unknown(absent.data(), n);

  cubby::embedding_store<key, float>::options options;
  cubby_store_config config;
  cubby_store_config_defaults(&config);
  options.width = config.width = width;
  options.device_bytes = config.device_bytes = std::size_t{1} << 30;
  cubby::embedding_store<key, float> store(options, on);
  cubby_store* c_store = nullptr;
  check_c(cubby_store_create(&config, &c_store));
  const std::shared_ptr<cubby_store> c_owner(c_store, cubby_store_destroy);
  const auto c_write = [&](auto write) {
    check_c(write(c_store, ids.data(), n, rows.data(), width, on));
  };
  store.insert(ids, rows, on);
  c_write(cubby_store_insert);
  return time_each({
      {"store.insert", [&] { store.insert(ids, rows, on); }},
      {"store.insert in C", [&] { c_write(cubby_store_insert); }},
      {"store.update", [&] { store.update(ids, rows, on); }},
      {"store.update in C", [&] { c_write(cubby_store_update); }},
      {"store.accumulate", [&] { store.accumulate(ids, rows, on); }},
      {"store.accumulate in C", [&] { c_write(cubby_store_accumulate); }},
      {"store.lookup", [&] { store.lookup(ids, out, on); }},
      {"store.lookup in C",
       [&] {
         check_c(
             cubby_store_lookup(c_store, ids.data(), n, out.data(), width, nullptr, nullptr, on));
       }},
      {"store.lookup_pooled",
       [&] { store.lookup_pooled(ids, cubby::bags::fixed(10), pooled, on); }},
      {"store.erase", [&] { store.erase(unknown, on); }},
      {"store.erase in C", [&] { check_c(cubby_store_erase(c_store, unknown.data(), n, on)); }},
  });
}

results solver_calls() {
  const auto rates = input<double>("rates");
  const auto solve = [&] {
    (void)cubby::solve(robertson_ode{}, rates.size() / 3, rates, {40.0}, {}, stream());
  };
  return time_each({{"solve", solve}});
}

}  // namespace interfaces

void add_interface_cases() {
  if (std::getenv("CUBBY_BENCH_INPUTS") == nullptr) return;
  add_case("interfaces/map", interfaces::map_calls);
  add_case("interfaces/relational", interfaces::relational_calls);
  add_case("interfaces/sparse", interfaces::sparse_calls);
  add_case("interfaces/store", interfaces::store_calls);
  add_case("interfaces/solver", interfaces::solver_calls);
}

}  // namespace bench
