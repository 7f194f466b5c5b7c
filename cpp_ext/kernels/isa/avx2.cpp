// AVX2 with FMA. Its 8-bit multiply saturates, so INT8 values travel as pairs of 16 bits.
#include <immintrin.h>

#include "kernels/kernels.h"

namespace eg {
namespace {

constexpr int kLanes = 8, kRowBlock = 2, kChannelsPerWord = 2, kInputOffset = 0;
using Float = float __attribute__((vector_size(32), may_alias));
using Int = int32_t __attribute__((vector_size(32), may_alias));

inline Float to_float(Int x) { return _mm256_cvtepi32_ps((__m256i)x); }
inline Float min(Float x, Float limit) { return _mm256_min_ps(x, limit); }
inline Float max(Float x, Float limit) { return _mm256_max_ps(x, limit); }
inline Float sqrt(Float x) { return _mm256_sqrt_ps(x); }

inline Int arrange(Int packed) { return packed; }
inline Int spread(const Word* weight) { return (Int)_mm256_set1_epi32(weight->bits); }
inline Int dot(Int sum, Int x, Int weight) {
  return sum + (Int)_mm256_madd_epi16((__m256i)x, (__m256i)weight);
}

inline Float load_quads(const float* base, const uint32_t* at) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(base + at[0])),
                              _mm_loadu_ps(base + at[4]), 1);
}
inline Float zip_low(Float a, Float b) { return _mm256_unpacklo_ps(a, b); }
inline Float zip_high(Float a, Float b) { return _mm256_unpackhi_ps(a, b); }

}  // namespace
}  // namespace eg

#include "kernels/stage.h"

const eg::Kernels eg::kAvx2 = eg::kernels_named("avx2");
