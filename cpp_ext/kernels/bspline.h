// A KAN layer: each input, clamped to the grid and rounded to one of 256 levels, selects a row of
// basis values (SiLU, then the B-splines), and one matrix product weighs them all. Rows for which
// `b` is positive read the coarse grid's table.
#pragma once

#include "kernels/dense.h"

namespace eg {
namespace {

template <typename Arithmetic>
struct BSpline {
  // Offsets are found for this many channels first, so that reading them never waits on a store.
  static constexpr int kChannels = 8;

  template <int Vectors>
  static void run(const Op& op, const Tile& tile, int v) {
    const float gain = op.constants[0], offset = op.constants[1];
    const int channels = op.a.count, words = op.basis_words, stride = op.basis_stride;
    const float* basis = &op.basis->real;
    const Packed<Vectors> packed = {(Int*)tile.frame.work};
    Int grid[Vectors];
    for (int r = 0; r < Vectors; ++r) grid[r] = (tile.column(op.b, 0)[v + r] > 0) & kSplineLevels;

    for (int first = 0; first < channels; first += kChannels) {
      const int count = channels - first < kChannels ? channels - first : kChannels;
      Unsigned rows[kChannels][Vectors];
      for (int c = 0; c < count; ++c) {
        const Float* x = tile.column(op.a, first + c) + v;
        for (int r = 0; r < Vectors; ++r) {
          const Float level = clamp(x[r] * gain + offset, 0, kSplineLevels - 1) + kRounder;
          rows[c][r] = (Unsigned)((((Int)level & (kSplineLevels - 1)) | grid[r]) * stride);
        }
      }
      for (int c = 0; c < count; ++c) look_up(basis, rows[c], words, packed[(first + c) * words]);
    }
    product<Arithmetic, Vectors>(op, tile, v, packed);
  }

  // Writes whole quads of words; those past this channel's are overwritten by the next one's.
  template <int Vectors>
  static EG_INLINE void look_up(const float* basis, const Unsigned (&rows)[Vectors], int words,
                                Int* out) {
    for (int word = 0; word < words; word += 4) {
      for (int r = 0; r < Vectors; ++r) {
        Float values[4];
        gather_quad(basis + word, rows[r], values);
        for (int i = 0; i < 4; ++i) out[(word + i) * Vectors + r] = Arithmetic::input(values[i]);
      }
    }
  }
};

}  // namespace
}  // namespace eg
