// Moving values between nodes and edges. `Graph` in kernels.h describes the layout.
#pragma once

#include "kernels/rows.h"

namespace eg {
namespace {

EG_INLINE float* table_of(const Op& op, const Frame& frame) {
  return frame.tables + frame.table_rows * op.table_offset;
}

// Copies `a` to rows in the caller's order, before a stage that reads it by source.
inline void fill_table(const Op& op, const Frame& frame) {
  write_tile({table_of(op, frame), frame.graph.order}, op.table_width,
             tile_at(frame, kNodes, 0, frame.spaces[kNodes].rows), op.a);
}

inline void degree(const Op& op, const Tile& tile) {
  const Int* degrees = (const Int*)(tile.frame.graph.degree + tile.start);
  for (int v = 0; v < tile.vectors; ++v) tile.column(op.out, 0)[v] = to_float(degrees[v]);
}

inline void from_source(const Op& op, const Tile& tile) {
  read_tile({table_of(op, tile.frame), tile.frame.graph.source}, op.table_width, tile, op.out);
}

inline void from_destination(const Op& op, const Tile& tile) {
  const int32_t* owner = tile.frame.graph.owner + tile.start / kLanes;
  const int vectors = tile.vectors;
  for (int c = 0; c < op.out.count; ++c) {
    const float* nodes = tile.node_column(op.a, c);
    Float* out = tile.column(op.out, c);
    for (int v = 0; v < vectors; ++v) out[v] = *(const Float*)(nodes + owner[v]);
  }
}

// Sums edge values into their destinations. A node's edges may go on in the next tile.
inline void sum_edges(const Op& op, const Tile& tile) {
  const Graph& graph = tile.frame.graph;
  const int32_t* owner = graph.owner + tile.start / kLanes;
  const int32_t* rank = graph.rank + tile.start / kLanes;
  for (int v = 0; v < tile.vectors;) {
    const int row = owner[v], first = v;
    Int real[kTileRows[kEdges] / kLanes];
    for (; v < tile.vectors && owner[v] == row; ++v) {
      real[v] = *(const Int*)(graph.degree + row) > rank[v];
    }
    for (int c = 0; c < op.out.count; ++c) {
      const Int* in = (const Int*)tile.column(op.a, c);
      Float* out = (Float*)(tile.node_column(op.out, c) + row);
      Float sum = rank[first] ? *out : Float{};
      for (int i = first; i < v; ++i) sum += (Float)(in[i] & real[i]);
      *out = sum;
    }
  }
}

// Sums `Vectors` vectors of the table over the sources of each node in one vector of nodes.
template <int Vectors>
EG_INLINE void sum_sources(const Op& op, const Tile& tile, int v, int channel) {
  const Graph& graph = tile.frame.graph;
  const int row = tile.start + v * kLanes;
  const float* table = table_of(op, tile.frame) + channel;
  const int32_t* sources = graph.source + graph.first_edge[row / kLanes];
  const size_t stride = op.table_width;

  Float sums[kLanes][Vectors];
  const float* rows[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    Float sum[Vectors] = {};
    const int32_t* source = sources + lane;
    for (int left = graph.degree[row + lane]; left > 0; --left, source += kLanes) {
      const Float* x = (const Float*)(table + *source * stride);
      for (int i = 0; i < Vectors; ++i) sum[i] += x[i];
    }
    for (int i = 0; i < Vectors; ++i) sums[lane][i] = sum[i];
    rows[lane] = (const float*)sums[lane];
  }
  const int left = op.out.count - channel, width = Vectors * kLanes;
  read_rows(rows, width, tile, {op.out.index + channel, left < width ? left : width}, v);
}

// out[i] = sum of a[j] over the edges from j to i.
inline void sum_neighbours(const Op& op, const Tile& tile) {
  for (int v = 0; v < tile.vectors; ++v) {
    int c = 0;
    for (; op.out.count - c > 3 * kLanes; c += 4 * kLanes) sum_sources<4>(op, tile, v, c);
    for (; op.out.count - c > kLanes; c += 2 * kLanes) sum_sources<2>(op, tile, v, c);
    if (c < op.out.count) sum_sources<1>(op, tile, v, c);
  }
}

}  // namespace
}  // namespace eg
