// The matrix product under the dense, spline and GRU kernels, in either arithmetic.
#pragma once

#include "kernels/tile.h"

namespace eg {
namespace {

// Where packed input word `word` of a tile goes.
EG_INLINE Int* work_column(const Tile& tile, int word) {
  return (Int*)tile.frame.work + size_t(word) * tile.vectors;
}

// FP16 weights, widened at load: the TX2's cores have no FP16 arithmetic.
struct FloatArithmetic {
  using Vector = Float;
  static EG_INLINE Float first(const Word* start) { return splat(start->real); }
  static EG_INLINE Float input(Float x) { return x; }
  static EG_INLINE Float weight(const Word* word) { return splat(word->real); }
  static EG_INLINE Float add_product(Float sum, Float x, Float w) { return sum + x * w; }
  static EG_INLINE Float finish(Float sum, const Matrix&, int) { return sum; }

  static EG_INLINE void pack(const Matrix&, Columns in, const Tile& tile, int first_word) {
    for (int c = 0; c < in.count; ++c) {
      tile.frame.work_columns[first_word + c] = (const Word*)tile.column(in, c);
    }
  }
};

struct Int8Arithmetic {
  using Vector = Int;
  static EG_INLINE Int first(const Word* start) { return Int{} + start->bits; }
  static EG_INLINE Int input(Float x) { return arrange((Int)x); }
  static EG_INLINE Int weight(const Word* word) { return spread(word); }
  static EG_INLINE Int add_product(Int sum, Int x, Int w) { return dot(sum, x, w); }
  static EG_INLINE Float finish(Int sum, const Matrix& matrix, int output) {
    return to_float(sum) * matrix.scale[output] + matrix.bias[output];
  }

  // Quantises the input. Channels past the last repeat it, and meet zero weights.
  static inline void pack(const Matrix& matrix, Columns in, const Tile& tile, int first_word) {
    constexpr int kBits = 32 / kChannelsPerWord;
    constexpr float kZero = kRounder + kInputOffset;
    const float gain = matrix.input_gain;
    const int vectors = tile.vectors;
    for (int word = 0; word < matrix.words; ++word) {
      const Float* channels[kChannelsPerWord];
      for (int i = 0; i < kChannelsPerWord; ++i) {
        const int c = word * kChannelsPerWord + i;
        channels[i] = tile.column(in, c < in.count ? c : in.count - 1);
      }
      Int* out = work_column(tile, first_word + word);
      tile.frame.work_columns[first_word + word] = (const Word*)out;
      for (int v = 0; v < vectors; ++v) {
        Unsigned packed = {};
        for (int i = 0; i < kChannelsPerWord; ++i) {
          Unsigned level = (Unsigned)clamp(channels[i][v] * gain + kZero, kZero - 128, kZero + 127);
          if (kBits == 32) level -= (Unsigned)splat(kRounder);
          packed |= (level & (~0U >> (32 - kBits))) << (i * kBits);
        }
        out[v] = arrange((Int)packed);
      }
    }
  }
};

// out[o][r] for outputs `output` to `output + Outputs` and vectors `v` to `v + Vectors`.
template <typename Arithmetic, int Outputs, int Vectors>
EG_INLINE void multiply(const Matrix& matrix, const Word* const* in, int output, int v,
                        Float (&out)[Outputs][Vectors]) {
  using Vector = typename Arithmetic::Vector;
  Vector sum[Outputs][Vectors];
  for (int o = 0; o < Outputs; ++o) {
    for (int r = 0; r < Vectors; ++r) sum[o][r] = Arithmetic::first(matrix.start + output + o);
  }
  const Word* weights = matrix.weights + size_t(output) * matrix.words;
  const Word* const* end = in + matrix.words;
  do {
    const Float* column = (const Float*)*in + v;
    Vector x[Vectors];
    for (int r = 0; r < Vectors; ++r) x[r] = (Vector)column[r];
    for (int o = 0; o < Outputs; ++o) {
      const Vector w = Arithmetic::weight(weights++);
      for (int r = 0; r < Vectors; ++r) sum[o][r] = Arithmetic::add_product(sum[o][r], x[r], w);
    }
  } while (++in != end);
  for (int o = 0; o < Outputs; ++o) {
    for (int r = 0; r < Vectors; ++r) out[o][r] = Arithmetic::finish(sum[o][r], matrix, output + o);
  }
}

// Calls Kernel::run<Vectors>(op, tile, v) over a tile, in blocks that fill the registers.
template <typename Kernel>
EG_INLINE void for_row_blocks(const Op& op, const Tile& tile) {
  int v = 0;
  for (; v + kRowBlock <= tile.vectors; v += kRowBlock) {
    Kernel::template run<kRowBlock>(op, tile, v);
  }
  for (; v < tile.vectors; ++v) Kernel::template run<1>(op, tile, v);
}

}  // namespace
}  // namespace eg
