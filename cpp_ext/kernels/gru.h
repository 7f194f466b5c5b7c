// One step of a GRU with input `a` and state `b`, as torch.nn.GRUCell defines it. The matrices
// hold each channel's three gates side by side, so the gates never leave the registers.
#pragma once

#include "kernels/matrix.h"

namespace eg {
namespace {

template <typename Arithmetic>
struct Gru {
  template <int Vectors>
  static void run(const Op& op, const Tile& tile, int v) {
    const auto input = Arithmetic::template pack<Vectors>(op.matrix, op.a, tile, v, 0);
    const auto state =
        Arithmetic::template pack<Vectors>(op.recurrent, op.b, tile, v, op.matrix.words);
    for (int c = 0; c < op.out.count; ++c) {
      Float x[kGruBlock][Vectors], h[kGruBlock][Vectors];
      multiply<Arithmetic, kGruBlock>(op.matrix, input, c * kGruBlock, x);
      multiply<Arithmetic, kGruBlock>(op.recurrent, state, c * kGruBlock, h);
      const Float* before = tile.column(op.b, c) + v;
      Float* after = tile.column(op.out, c) + v;
      // The update gate is 1 / (1 + u) and the candidate (1 - n) / (1 + n), so one division serves
      // both. A loop for each step keeps several independent chains in flight.
      Float reset[Vectors], u[Vectors], n[Vectors];
      for (int r = 0; r < Vectors; ++r) reset[r] = sigmoid(x[0][r] + h[0][r]);
      for (int r = 0; r < Vectors; ++r) u[r] = exp2((x[1][r] + h[1][r]) * -kLog2E, 60);
      for (int r = 0; r < Vectors; ++r)
        n[r] = exp2((x[2][r] + reset[r] * h[2][r]) * (-2 * kLog2E), 60);
      for (int r = 0; r < Vectors; ++r) {
        after[r] =
            (before[r] * (1.0F + n[r]) + u[r] * (1.0F - n[r])) / ((1.0F + u[r]) * (1.0F + n[r]));
      }
    }
  }
};

}  // namespace
}  // namespace eg
