// out = a W' + bias, and optionally ReLU.
#pragma once

#include "kernels/matrix.h"

namespace eg {
namespace {

// Multiplies the tile's packed inputs by op.matrix.
template <typename Arithmetic>
struct Product {
  template <int Vectors>
  static void run(const Op& op, const Tile& tile, int v) {
    const Float floor = splat(op.option ? 0.0F : -__builtin_inff());
    for (int output = 0; output < op.out.count; output += kDenseBlock) {
      Float y[kDenseBlock][Vectors];
      multiply<Arithmetic>(op.matrix, tile.frame.work_columns, output, v, y);
      for (int o = 0; o < kDenseBlock; ++o) {
        if (output + o == op.out.count) break;
        Float* out = tile.column(op.out, output + o) + v;
        for (int r = 0; r < Vectors; ++r) out[r] = max(y[o][r], floor);
      }
    }
  }
};

template <typename Arithmetic>
inline void dense(const Op& op, const Tile& tile) {
  Arithmetic::pack(op.matrix, op.a, tile, 0);
  for_row_blocks<Product<Arithmetic>>(op, tile);
}

}  // namespace
}  // namespace eg
