#include <cubby/hash/detail/bulk/route.cuh>

#include "support/test.cuh"

namespace {

using cubby::detail::hashing::bulk_operation;
using cubby::detail::hashing::bulk_route;

bool partitions(bulk_operation operation, std::size_t l2_mib, u64 table_mib, std::size_t count,
                bool capturing = false, bulk_route forced = bulk_route::automatic) {
  const cubby::detail::device_properties gpu{132, 2048, 227 << 10, l2_mib << 20, true, true};
  const auto groups = static_cast<u32>((table_mib << 20) / cubby::detail::hashing::group_bytes);
  return cubby::detail::hashing::choose_route(
             {operation, {groups, 1, u64{groups} * 4, 0}, u64{groups} * 8, 4, count}, gpu,
             capturing ? 0 : count, forced)
      .partitioned;
}

}  // namespace

TEST_CASE("a table is partitioned when it outgrows this device's L2 cache") {
  CHECK_FALSE(partitions(bulk_operation::insert, 50, 32, 1 << 21));
  CHECK(partitions(bulk_operation::insert, 50, 33, 1 << 21));
  CHECK(partitions(bulk_operation::insert, 6, 32, 1 << 21));
  CHECK_FALSE(partitions(bulk_operation::lookup, 50, 128, 1 << 26));
  CHECK(partitions(bulk_operation::lookup, 50, 256, 1 << 26));
  CHECK_FALSE(partitions(bulk_operation::lookup, 126, 256, 1 << 26));
}

TEST_CASE("small, empty and captured batches go direct") {
  CHECK_FALSE(partitions(bulk_operation::insert, 50, 1024, 1 << 20));
  CHECK_FALSE(partitions(bulk_operation::lookup, 50, 1024, 1 << 24));
  CHECK_FALSE(partitions(bulk_operation::insert, 50, 1024, 0, false, bulk_route::partitioned));
  CHECK_FALSE(partitions(bulk_operation::insert, 50, 1024, 1 << 26, true, bulk_route::partitioned));
}
