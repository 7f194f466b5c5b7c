// Between row-major memory and columns.
#pragma once

#include "kernels/tile.h"

namespace eg {
namespace {

template <typename T>
EG_INLINE void point_at(T* data, const int32_t* index, int stride, T* (&rows)[kLanes]) {
  for (int lane = 0; lane < kLanes; ++lane) rows[lane] = data + size_t(index[lane]) * stride;
}

// Fills vector `v` of `out` from rows of `stride` floats. The last quad may overlap the one before
// it, so that nothing past a row's end is touched.
EG_INLINE void read_rows(const float* const* rows, int stride, const Tile& tile, Columns out,
                         int v) {
  if (stride < 4) {
    for (int c = 0; c < out.count; ++c) {
      for (int lane = 0; lane < kLanes; ++lane) tile.column(out, c)[v][lane] = rows[lane][c];
    }
    return;
  }
  for (int quad = 0; quad < out.count; quad += 4) {
    const int at = quad + 4 > stride ? stride - 4 : quad;
    Float x[4];
    gather_quad(rows, at, x);
    for (int i = 0; i < 4; ++i) {
      if (at + i < out.count) tile.column(out, at + i)[v] = x[i];
    }
  }
}

inline void read_tile(Rows<const float> from, int stride, const Tile& tile, Columns out) {
  for (int v = 0; v < tile.vectors; ++v) {
    const float* rows[kLanes];
    point_at(from.data, from.index + tile.start + v * kLanes, stride, rows);
    read_rows(rows, stride, tile, out, v);
  }
}

inline void write_tile(Rows<float> to, int stride, const Tile& tile, Columns in) {
  for (int v = 0; v < tile.vectors; ++v) {
    float* rows[kLanes];
    point_at(to.data, to.index + tile.start + v * kLanes, stride, rows);
    if (stride < 4) {
      for (int c = 0; c < in.count; ++c) {
        for (int lane = kLanes - 1; lane >= 0; --lane) rows[lane][c] = tile.column(in, c)[v][lane];
      }
      continue;
    }
    for (int quad = 0; quad < in.count; quad += 4) {
      const int at = quad + 4 > stride ? stride - 4 : quad;
      Float x[4];
      for (int i = 0; i < 4; ++i) x[i] = at + i < in.count ? tile.column(in, at + i)[v] : Float{};
      scatter_quad(x, rows, at);
    }
  }
}

inline void load(const Op& op, const Tile& tile) {
  read_tile(tile.frame.sources[op.option], op.out.count, tile, op.out);
}

inline void store(const Op& op, const Tile& tile) {
  write_tile(tile.frame.sinks[op.option], op.a.count, tile, op.a);
}

// Whether every value lies in [-limit, limit]. As integers, NaNs sort above every number.
inline bool all_within(const float* values, size_t count, float limit) {
  const Int bound = (Int)splat(limit);
  Int over = {};
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Float x;
    __builtin_memcpy(&x, values + i, sizeof x);
    over |= bound - (Int)abs(x);
  }
  bool within = true;
  for (int lane = 0; lane < kLanes; ++lane) within &= over[lane] >= 0;
  for (; i < count; ++i) within &= __builtin_fabsf(values[i]) <= limit;
  return within;
}

}  // namespace
}  // namespace eg
