// The calls whose kernels the manual's snippets do not launch. They are compiled together with the
// snippets and never run, so that each kernel meets nvcc and ptxas where no device test is built.
#include <deque>

#include <cubby/cubby.cuh>
#include <cubby/sharded.cuh>

#include "model/structs.cuh"

namespace kernels {

using cubby::buffer;

struct any_entry {
  template <class... Parts>
  CUBBY_HD bool operator()(const Parts&...) const {
    return true;
  }
};

void hash(cubby::gpu_hash_map<int, float>& map, buffer<int>& keys, buffer<float>& values) {
  map.insert_or_assign(keys, values, cubby::last_wins);
  map.insert(keys, values, cubby::first_wins);
  map.reserve_scratch(1);
  map.erase(keys);
  map.erase_if(any_entry{});
  map.for_each(any_entry{});
  map.compact();
  map.size_async(cubby::span<std::size_t>());
  cubby::remap(map, keys, values, cubby::throw_on_missing);
  cubby::renumber(keys, keys, cubby::zero_label::keep);
}

/// Too large for one atomic operation.
struct wide {
  int words[5];
};

void wide_hash(cubby::gpu_hash_map<wide, wide>& map, buffer<wide>& items) {
  map.insert_or_assign(items, items);
  map.lookup(items, items, wide{});
}

/// nvcc must not warn of host-only callables and iterators in the host space.
void host_only(cubby::host_hash_map<int, int>& map, const std::deque<int>& items) {
  const cubby::iterator_range all(items.begin(), items.end());
  map.insert_or_apply(all, all, [&](int a, int b) { return a + items.at(b); });
  map.for_each([&](int key, int& value) { value = items.at(key); });
  const auto hash = [&](int key) { return items.at(key); };
  cubby::host_hash_set<int, decltype(hash)>(0, {0.5, hash}).insert(all);
}

void sparse(cubby::csr_matrix<double>& a, buffer<int>& indices, buffer<double>& x) {
  a = cubby::csr_matrix<double>::from_triplets(1, 1, indices, indices, x);
  a = cubby::prune(cubby::canonicalize(a), 0);
  cubby::spmv(1, a, x, 0, x);
  cubby::extract_diagonal(a, x);
  a = cubby::submatrix(a, indices, indices);
}

void relational(buffer<int>& keys, buffer<char>& text, buffer<float>& values) {
  const auto wanted =
      cubby::aggregates(cubby::mean_of(values), cubby::variance_of(values), cubby::first_row{},
                        cubby::reduction_of(keys, cubby::sum{}), cubby::group_of_row{});
  static_cast<void>(cubby::group_by(cubby::nullable(cubby::strings(keys, text), text), wanted));
}

void joins(const cubby::any_column& column, buffer<int>& rows, buffer<bool>& found) {
  rows = cubby::join({column}, {column}, cubby::join_kind::outer).build_rows();
  cubby::isin({column}, {column}, found);
  static_cast<void>(cubby::take(column, cubby::take(rows, rows, -1)));
}

struct number : cubby::column<int> {};
struct record {
  int number;
};

void soa(cubby::soa<cubby::layout<number>>& rows, buffer<int>& indices, buffer<record>& records) {
  rows = cubby::gather(cubby::filter(rows, any_entry{}), indices);
  cubby::from_structs(records, cubby::struct_map(cubby::member<number>(&record::number)), rows);
}

void embedding(cubby::embedding_collection<int, float>& tables, buffer<int>& keys,
               buffer<float>& rows) {
  const auto bags = cubby::bags::ragged(keys);
  tables.prefetch_async(keys, bags);
  tables.lookup_pooled_async(keys, bags, rows);
  tables.apply_gradients_async(keys, bags, rows, 1);
  cubby::embedding_gradients<int> summed;
  tables.sum_gradients(keys, bags, rows, summed);
  summed.add(keys, summed.tables(), rows);
  summed.view().scale_async(summed.view().norm());
  summed.view().merge_async(summed);
  tables.apply_gradients(summed, 1);
  auto store = tables.table(0);
  store.lookup(keys, rows, cubby::create_missing);
  store.accumulate(keys, rows);
  store.clear();
}

void model(cubby::model_batch<test::robertson>& batch, buffer<double>& x) {
  batch.jvp(0.0, x, x, x);
  batch.vjp(0.0, x, x, x);
  batch.input_jvp(0.0, x, x, x);
  batch.input_vjp(0.0, x, x, x);
  batch.mass(0.0, x, x);
  batch.jacobian_values(0.0, x, x);
  batch.mass_values(0.0, x);
  batch.iteration_values(x, x, x, x);
  static_cast<void>(cubby::solve(test::robertson{}, 1, x, {1.0}));
  static_cast<void>(
      cubby::solve(cubby::external_model<double>::from_library("model.so"), 1, x, {1.0}));
}

void sharded(cubby::sharded_hash_map<int, float>& map, buffer<int>& keys, buffer<float>& values) {
  map.insert_or_apply(keys, values, cubby::sum{});
  map.lookup(keys, values, 0);
}

}  // namespace kernels
