// Runs a stage: consecutive operations over one domain, none of which needs another's every row.
#pragma once

#include "kernels/bspline.h"
#include "kernels/dense.h"
#include "kernels/elementwise.h"
#include "kernels/graph.h"
#include "kernels/gru.h"
#include "kernels/rows.h"

namespace eg {
namespace {

using Kernel = void (*)(const Op&, const Tile&);

// By Kind, and then by whether the weights are INT8.
constexpr Kernel kKernels[kKindCount][2] = {
    {load},
    {store},
    {affine},
    {unary},
    {binary},
    {softmax},
    {dense<FloatArithmetic>, dense<Int8Arithmetic>},
    {bspline<FloatArithmetic>, bspline<Int8Arithmetic>},
    {gru<FloatArithmetic>, gru<Int8Arithmetic>},
    {degree},
    {from_source},
    {from_destination},
    {sum_edges},
    {sum_neighbours},
};

inline void run_stage(const Op* first, const Op* end, const Frame& frame) {
  for (const Op* op = first; op != end; ++op) {
    if (op->table_width) fill_table(*op, frame);
  }
  const int rows = frame.spaces[first->domain].rows, step = kTileRows[first->domain];
  for (int start = 0; start < rows; start += step) {
    const Tile tile =
        tile_at(frame, first->domain, start, rows - start < step ? rows - start : step);
    for (const Op* op = first; op != end; ++op) kKernels[op->kind][op->matrix.int8](*op, tile);
  }
}

constexpr Kernels kernels_named(const char* name) {
  return {name, kLanes, kChannelsPerWord, kInputOffset, run_stage, all_within};
}

}  // namespace
}  // namespace eg
