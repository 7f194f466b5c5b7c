// The primitives that both NEON builds share.
#pragma once

#include <arm_neon.h>

#include "kernels/kernels.h"

namespace eg {
namespace {

constexpr int kLanes = 4, kRowBlock = 4, kChannelsPerWord = 4, kInputOffset = 0;
using Float = float __attribute__((vector_size(16), may_alias));
using Int = int32_t __attribute__((vector_size(16), may_alias));

inline Float to_float(Int x) { return (Float)vcvtq_f32_s32((int32x4_t)x); }
inline Float min(Float x, Float limit) {
  return (Float)vminnmq_f32((float32x4_t)x, (float32x4_t)limit);
}
inline Float max(Float x, Float limit) {
  return (Float)vmaxnmq_f32((float32x4_t)x, (float32x4_t)limit);
}
inline Float sqrt(Float x) { return (Float)vsqrtq_f32((float32x4_t)x); }

inline Float load_quads(const float* base, const uint32_t* at) {
  return (Float)vld1q_f32(base + at[0]);
}
inline Float zip_low(Float a, Float b) { return (Float)vzip1q_f32((float32x4_t)a, (float32x4_t)b); }
inline Float zip_high(Float a, Float b) {
  return (Float)vzip2q_f32((float32x4_t)a, (float32x4_t)b);
}

}  // namespace
}  // namespace eg
