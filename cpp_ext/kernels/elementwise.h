// Operations within a row that have no weights.
#pragma once

#include "kernels/tile.h"

namespace eg {
namespace {

template <typename F>
EG_INLINE void map(const Op& op, const Tile& tile, F function) {
  const int vectors = tile.vectors;
  for (int c = 0; c < op.out.count; ++c) {
    const Float* a = tile.column(op.a, c);
    Float* out = tile.column(op.out, c);
    for (int v = 0; v < vectors; ++v) out[v] = function(a[v]);
  }
}

template <typename F>
EG_INLINE void zip(const Op& op, const Tile& tile, F function) {
  const int vectors = tile.vectors;
  for (int c = 0; c < op.out.count; ++c) {
    const Float *a = tile.column(op.a, c), *b = tile.column(op.b, c);
    Float* out = tile.column(op.out, c);
    for (int v = 0; v < vectors; ++v) out[v] = function(a[v], b[v]);
  }
}

inline void affine(const Op& op, const Tile& tile) {
  const int vectors = tile.vectors;
  for (int c = 0; c < op.out.count; ++c) {
    const float* k = op.constants + 4 * c;
    const float gain = k[0], offset = k[1], low = k[2], high = k[3];
    const Float* a = tile.column(op.a, c);
    Float* out = tile.column(op.out, c);
    for (int v = 0; v < vectors; ++v) out[v] = clamp(a[v] * gain + offset, low, high);
  }
}

inline void unary(const Op& op, const Tile& tile) {
  switch (op.option) {
    case kSigmoid: return map(op, tile, [](Float x) { return sigmoid(x); });
    case kTanh: return map(op, tile, [](Float x) { return tanh(x); });
    case kSilu: return map(op, tile, [](Float x) { return x * sigmoid(x); });
    case kExp: return map(op, tile, [](Float x) { return exp(x); });
    case kLog: return map(op, tile, [](Float x) { return log(x); });
    case kSqrt: return map(op, tile, [](Float x) { return sqrt(x); });
    case kAbs: return map(op, tile, [](Float x) { return abs(x); });
    default: return map(op, tile, [](Float x) { return signed_log(x); });
  }
}

inline void binary(const Op& op, const Tile& tile) {
  switch (op.option) {
    case kAdd: return zip(op, tile, [](Float a, Float b) { return a + b; });
    case kSubtract: return zip(op, tile, [](Float a, Float b) { return a - b; });
    case kMultiply: return zip(op, tile, [](Float a, Float b) { return a * b; });
    default: return zip(op, tile, [](Float a, Float b) { return a / b; });
  }
}

inline void softmax(const Op& op, const Tile& tile) {
  for (int v = 0; v < tile.vectors; ++v) {
    Float top = tile.column(op.a, 0)[v], total = {};
    for (int c = 1; c < op.a.count; ++c) top = max(tile.column(op.a, c)[v], top);
    for (int c = 0; c < op.a.count; ++c) {
      total += tile.column(op.out, c)[v] = exp(tile.column(op.a, c)[v] - top);
    }
    const Float share = 1.0F / total;
    for (int c = 0; c < op.a.count; ++c) tile.column(op.out, c)[v] *= share;
  }
}

}  // namespace
}  // namespace eg
