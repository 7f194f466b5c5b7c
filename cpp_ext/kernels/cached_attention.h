// Attention of each node's newest row over its last few. `a` holds that row's queries, keys and
// values, as in attention.h, and the node's state the earlier keys and values, as
// [keys, values][channel][step] with the oldest step first. Lanes are steps.
#pragma once

#include "kernels/tile.h"

namespace eg {
namespace {

// One node's cache, which moves on by a step as it is read.
struct Cache {
  const float* before;
  float* after;
  int steps;

  // Vector `v` of a channel. The load runs one float past the channel, into the lane for `newest`.
  EG_INLINE Float advance(int channel, int v, Int is_newest, float newest) const {
    const int at = channel * steps + v * kLanes;
    const Float x = is_newest ? splat(newest) : load_unaligned(before + at + 1);
    __builtin_memcpy(after + at, &x, sizeof x);
    return x;
  }
};

// Steps go in blocks of kMaxLanes, so that the loops over a block's vectors unroll.
inline void attend_cached(const Op& op, const Tile& tile, int row, const Cache& cache, int head) {
  constexpr int kBlock = kMaxLanes / kLanes;
  const int width = op.out.count, depth = width / int(op.option + 1), first = head * depth;
  const int vectors = cache.steps / kLanes;
  const auto input = [&](int c) { return ((const float*)tile.column(op.a, c))[row]; };
  const auto is_newest = [&](int v) { return lane_numbers() + v * kLanes == cache.steps - 1; };

  const float scale = 1 / __builtin_sqrtf(float(depth));
  Float weights[kMostVectors], tops = splat(-__builtin_inff());
  for (int v = 0; v < vectors; v += kBlock) {
    Float scores[kBlock] = {};
    for (int c = first; c < first + depth; ++c) {
      for (int i = 0; i < kBlock; ++i) {
        scores[i] += cache.advance(c, v + i, is_newest(v + i), input(width + c)) * input(c);
      }
    }
    for (int i = 0; i < kBlock; ++i) {
      const float* bias = op.constants + head * cache.steps + (v + i) * kLanes;
      weights[v + i] = scores[i] * scale + load_unaligned(bias);
      tops = max(weights[v + i], tops);
    }
  }

  float top = tops[0];
  for (int lane = 1; lane < kLanes; ++lane) top = tops[lane] > top ? tops[lane] : top;
  Float total = {};
  for (int v = 0; v < vectors; ++v) total += weights[v] = exp(weights[v] - top);

  const float share = 1 / sum_of_lanes(total);
  for (int c = first; c < first + depth; ++c) {
    const float newest = input(2 * width + c);
    Float sum = {};
    for (int v = 0; v < vectors; v += kBlock) {
      for (int u = v; u < v + kBlock; ++u) {
        sum += weights[u] * cache.advance(width + c, u, is_newest(u), newest);
      }
    }
    ((float*)tile.column(op.out, c))[row] = sum_of_lanes(sum) * share;
  }
}

inline void cached_attention(const Op& op, const Tile& tile) {
  const Frame& frame = tile.frame;
  const size_t stride = frame.state_width;
  for (int row = 0; row < tile.vectors * kLanes && tile.start + row < frame.node_count; ++row) {
    const Rows<const float> before = frame.sources[kState];
    const Rows<float> after = frame.sinks[kNextState];
    const Cache cache = {before.data + before.index[tile.start + row] * stride + op.cache_offset,
                         after.data + after.index[tile.start + row] * stride + op.cache_offset,
                         op.cache_steps};
    for (int head = 0; head <= int(op.option); ++head) attend_cached(op, tile, row, cache, head);
  }
}

}  // namespace
}  // namespace eg
