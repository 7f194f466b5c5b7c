// A KAN layer: each input, clamped to the grid and rounded to one of 256 levels, selects a row of
// basis values (the B-splines, then SiLU), and one matrix product weighs them all. Rows for which
// `b` is positive read the coarse grid's table.
#pragma once

#include "kernels/dense.h"

namespace eg {
namespace {

template <typename Arithmetic>
inline void bspline(const Op& op, const Tile& tile) {
  const float gain = op.constants[0], offset = op.constants[1];
  const int words = op.basis_words, stride = op.basis_stride, vectors = tile.vectors;
  const Float* coarse = tile.column(op.b, 0);
  const float* basis = &op.basis->real;

  for (int c = 0; c < op.a.count; ++c) {
    // Found for the whole column first, so that the scalar loads do not wait on the vector store.
    Int at[kTileRows[kEdges] / kLanes];
    const Float* x = tile.column(op.a, c);
    for (int v = 0; v < vectors; ++v) {
      const Float level = clamp(x[v] * gain + offset, 0, kSplineLevels - 1) + kRounder;
      at[v] = (((Int)level & (kSplineLevels - 1)) | ((coarse[v] > 0) & kSplineLevels)) * stride;
    }
    Int* out = work_column(tile, c * words);
    for (int word = 0; word < words; ++word) {
      tile.frame.work_columns[c * words + word] = (const Word*)(out + word * vectors);
    }
    const auto* index = (const uint32_t*)at;
    asm("" : "+r"(index) : : "memory");  // loading lanes is cheaper than extracting them
    for (int v = 0; v < vectors; ++v, index += kLanes) {
      for (int word = 0; word < words; word += 4) {
        const float* rows[kLanes];
        for (int lane = 0; lane < kLanes; ++lane) rows[lane] = basis + word + index[lane];
        Float values[4];
        gather_quad(rows, 0, values);
        for (int i = 0; i < 4; ++i) {
          if (word + i < words) out[(word + i) * vectors + v] = (Int)Arithmetic::input(values[i]);
        }
      }
    }
  }
  for_row_blocks<Product<Arithmetic>>(op, tile);
}

}  // namespace
}  // namespace eg
