// out = a W' + bias, and optionally ReLU.
#pragma once

#include "kernels/matrix.h"

namespace eg {
namespace {

template <typename Arithmetic, int Outputs, int Vectors, typename Inputs>
EG_INLINE void product_block(const Op& op, const Tile& tile, int v, Inputs in, int output) {
  const Float floor = splat(op.option ? 0.0F : -__builtin_inff());
  Float y[Outputs][Vectors];
  multiply<Arithmetic, kDenseBlock>(op.matrix, in, output, y);
  for (int o = 0; o < Outputs; ++o) {
    if (output + o == op.out.count) break;
    Float* out = tile.column(op.out, output + o) + v;
    for (int r = 0; r < Vectors; ++r) out[r] = max(y[o][r], floor);
  }
}

// Multiplies a block of rows by op.matrix, into op.out.
template <typename Arithmetic, int Vectors, typename Inputs>
void product(const Op& op, const Tile& tile, int v, Inputs in) {
  constexpr int kHalf = kDenseBlock / 2;
  int output = 0;
  if constexpr (Vectors == 1) {
    // Too few rows to keep the multipliers busy, so more outputs go together.
    constexpr int kWide = 2 * kDenseBlock;
    for (; op.out.count - output >= kWide; output += kWide) {
      product_block<Arithmetic, kWide, Vectors>(op, tile, v, in, output);
    }
  }
  for (; op.out.count - output > kHalf; output += kDenseBlock) {
    product_block<Arithmetic, kDenseBlock, Vectors>(op, tile, v, in, output);
  }
  if (output < op.out.count) product_block<Arithmetic, kHalf, Vectors>(op, tile, v, in, output);
}

template <typename Arithmetic>
struct Dense {
  template <int Vectors>
  static EG_INLINE void run(const Op& op, const Tile& tile, int v) {
    const auto in = Arithmetic::template pack<Vectors>(op.matrix, op.a, tile, v, 0);
    product<Arithmetic, Vectors>(op, tile, v, in);
  }
};

}  // namespace
}  // namespace eg
