// Sample arguments for the templates in names.txt.
#pragma once

#include <cubby/model/external.cuh>
#include <cubby/soa/layout.cuh>

struct probe_field : cubby::jagged_column<int> {};
using probe_layout = cubby::layout<probe_field>;
using probe_model = cubby::external_model<float>;
