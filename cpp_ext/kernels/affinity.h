// A graph that is made from the nodes' own values, every tick, and sums over it. Every pair of
// nodes has a weight in `Frame::adjacency`; lanes are the nodes that gather, so nothing is indexed.
#pragma once

#include "kernels/matrix.h"

namespace eg {
namespace {

// The weights with which the nodes in vector `v` of a tile gather from each node.
EG_INLINE Float* weights_of(const Tile& tile, int v) {
  return (Float*)(tile.frame.adjacency + size_t(tile.start + v * kLanes) * tile.frame.node_count);
}

// `a` holds every node's place and then its keys, and `b` its queries:
// score[i][j] = constant * exp(-|place[i] - place[j]|^2) + query[i] . key[j].
inline void score_pairs(const Op& op, const Tile& tile, int v, Float* scores) {
  constexpr int kTogether = 4;  // sources; a column is padded to a multiple of them
  const int count = tile.frame.node_count, places = op.a.count - op.b.count;
  for (int first = 0; first < count; first += kTogether) {
    Float sums[kTogether] = {};
    for (int c = 0; c < places; ++c) {
      const float* place = tile.node_column(op.a, c);
      const Float own = *(const Float*)(place + tile.start + v * kLanes);
      for (int i = 0; i < kTogether; ++i) {
        const Float apart = own - place[first + i];
        sums[i] -= apart * apart;
      }
    }
    for (int i = 0; i < kTogether; ++i) sums[i] = exp(sums[i]) * op.constants[0];
    for (int c = 0; c < op.b.count; ++c) {
      const float* keys = tile.node_column(op.a, places + c) + first;
      const Float query = tile.column(op.b, c)[v];
      for (int i = 0; i < kTogether; ++i) sums[i] += query * keys[i];
    }
    for (int i = 0; i < kTogether && first + i < count; ++i) scores[first + i] = sums[i];
  }
}

// A node keeps the others that score a standard deviation above their mean, or else the best one,
// and itself with a weight of 1. `out` is the reciprocal of its weights' sum.
inline void affinity(const Op& op, const Tile& tile) {
  constexpr float kTie = 1e-5F;  // so that rounding does not choose between equals
  const int count = tile.frame.node_count;
  const float share = count > 1 ? 1 / float(count - 1) : 0;
  for (int v = 0; v < tile.vectors; ++v) {
    Float* scores = weights_of(tile, v);
    score_pairs(op, tile, v, scores);

    const Int rows = lane_numbers() + (tile.start + v * kLanes);
    Float mean = {}, best = {}, squares = {}, total = {};
    for (int j = 0; j < count; ++j) {
      scores[j] = where(rows != j, max(scores[j], Float{}));
      mean += scores[j];
      best = max(scores[j], best);
    }
    mean *= share;
    for (int j = 0; j < count; ++j) {
      const Float off = where(rows != j, scores[j] - mean);
      squares += off * off;
    }
    const Float least = min(mean + sqrt(squares * share), best) - kTie;
    for (int j = 0; j < count; ++j) {
      total += scores[j] = rows == j ? splat(1) : where(scores[j] >= least, scores[j]);
    }
    tile.column(op.out, 0)[v] = 1.0F / total;
  }
}

// out[i] = b[i] * sum of weight[i][j] * a[j].
struct Aggregate {
  template <int Vectors>
  static void run(const Op& op, const Tile& tile, int v) {
    const int count = tile.frame.node_count, last = op.a.count - 1;
    const Float *weights = weights_of(tile, v), *shares = tile.column(op.b, 0) + v;
    for (int c = 0; c <= last; c += kDenseBlock) {
      const float* values[kDenseBlock];
      for (int i = 0; i < kDenseBlock; ++i) {
        values[i] = tile.node_column(op.a, c + i < last ? c + i : last);
      }
      Float sums[kDenseBlock][Vectors] = {};
      for (int j = 0; j < count; ++j) {
        for (int i = 0; i < kDenseBlock; ++i) {
          for (int r = 0; r < Vectors; ++r) sums[i][r] += weights[r * count + j] * values[i][j];
        }
      }
      for (int i = 0; i < kDenseBlock && c + i <= last; ++i) {
        for (int r = 0; r < Vectors; ++r)
          tile.column(op.out, c + i)[v + r] = sums[i][r] * shares[r];
      }
    }
  }
};

}  // namespace
}  // namespace eg
