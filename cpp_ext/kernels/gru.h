// One step of a GRU with input `a` and state `b`, as torch.nn.GRUCell defines it. The matrices
// hold each channel's three gates side by side, so the gates never leave the registers.
#pragma once

#include "kernels/matrix.h"

namespace eg {
namespace {

template <typename Arithmetic>
struct Gates {
  template <int Vectors>
  static void run(const Op& op, const Tile& tile, int v) {
    const Word* const* inputs = tile.frame.work_columns;
    for (int c = 0; c < op.out.count; ++c) {
      Float x[kGruBlock][Vectors], h[kGruBlock][Vectors];
      multiply<Arithmetic>(op.matrix, inputs, c * kGruBlock, v, x);
      multiply<Arithmetic>(op.recurrent, inputs + op.matrix.words, c * kGruBlock, v, h);
      const Float* before = tile.column(op.b, c) + v;
      Float* after = tile.column(op.out, c) + v;
      for (int r = 0; r < Vectors; ++r) {
        const Float reset = sigmoid(x[0][r] + h[0][r]);
        const Float update = sigmoid(x[1][r] + h[1][r]);
        const Float candidate = tanh(x[2][r] + reset * h[2][r]);
        after[r] = candidate + update * (before[r] - candidate);
      }
    }
  }
};

template <typename Arithmetic>
inline void gru(const Op& op, const Tile& tile) {
  Arithmetic::pack(op.matrix, op.a, tile, 0);
  Arithmetic::pack(op.recurrent, op.b, tile, op.matrix.words);
  for_row_blocks<Gates<Arithmetic>>(op, tile);
}

}  // namespace
}  // namespace eg
