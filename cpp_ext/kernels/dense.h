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

// `Blocks` blocks of outputs from `output` on. Several together hide the latency of their sums.
template <int Blocks>
EG_INLINE void one_row_block(const Op& op, const Tile& tile, int vectors, int output) {
  const size_t inputs = op.a.count;
  const Float *repeated = (const Float*)tile.frame.work,
              floor = splat(op.option ? 0.0F : -__builtin_inff());
  const float* weights = &op.matrix.weights[output * inputs].real;
  Float sums[Blocks] = {};
  for (int v = 0; v < vectors; ++v, weights += kLanes) {
    for (int b = 0; b < Blocks; ++b)
      sums[b] += load_unaligned(weights + 4 * b * inputs) * repeated[v];
  }
  for (int b = 0; b < Blocks; ++b, output += 4) {
    const Quad y = sum_of_quads(sums[b]) + *(const Quad*)(op.matrix.start + output);
    for (int i = 0; i < 4 && (Blocks > 1 || output + i < op.out.count); ++i) {
      *tile.column(op.out, output + i) = max(splat(y[i]), floor);
    }
  }
}

// A single row would leave all lanes but one idle. A block's weights lie as [input][4 outputs], so
// with each input repeated four times the product is a plain sum of vectors.
inline void dense_of_one_row(const Op& op, const Tile& tile) {
  static_assert(kDenseBlock == 4);
  const int inputs = op.a.count, vectors = (4 * inputs + kLanes - 1) / kLanes;
  Float* repeated = (Float*)tile.frame.work;
  repeated[vectors - 1] = Float{};
  for (int c = 0; c < inputs; ++c) ((Quad*)repeated)[c] = tile.column(op.a, c)[0][0] - Quad{};

  int output = 0;
  for (; op.out.count - output >= 24; output += 24) one_row_block<6>(op, tile, vectors, output);
  for (; op.out.count - output >= 8; output += 8) one_row_block<2>(op, tile, vectors, output);
  for (; output < op.out.count; output += 4) one_row_block<1>(op, tile, vectors, output);
}

inline void float_dense(const Op& op, const Tile& tile) {
  if (op.domain == kNodes && tile.frame.node_count == 1) return dense_of_one_row(op, tile);
  in_row_blocks<Dense<FloatArithmetic>>(op, tile);
}

}  // namespace
}  // namespace eg
