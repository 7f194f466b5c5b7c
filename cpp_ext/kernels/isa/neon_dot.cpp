// ARMv8.2 with the dot product, as in Orin.
#include "kernels/isa/neon_float.h"

namespace eg {
namespace {

inline Int arrange(Int packed) { return packed; }
inline Int spread(const Word* weight) { return (Int)vld1q_dup_s32(&weight->bits); }
// In assembly, so that gcc 7 builds it and nothing else in this file needs ARMv8.2.
inline Int dot(Int sum, Int x, Int weight) {
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(weight));
  return sum;
}

}  // namespace
}  // namespace eg

#include "kernels/stage.h"

const eg::Kernels eg::kNeonDot = eg::kernels_named("neon-dot");
