/// Structures of arrays whose row count lives on the device, and strip clusters on them.
#pragma once

#include <cubby/core.cuh>
#include <cubby/soa/algorithms.cuh>
#include <cubby/soa/container.cuh>
#include <cubby/soa/copy.cuh>
#include <cubby/soa/export.cuh>
#include <cubby/soa/segments.cuh>
#include <cubby/soa/strip_clusters.cuh>
#include <cubby/soa/structs.cuh>
#include <cubby/soa/together.cuh>
