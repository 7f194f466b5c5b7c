#include <string.h>

#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace eg {
namespace {

struct Candidate {
  const Kernels* kernels;
  bool usable;
};

#if defined(__x86_64__)
// Asked of CPUID itself because gcc 7 does not know the feature by name.
bool has_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx >> 11 & 1);
}
#endif

}  // namespace

const Kernels* choose_kernels(const char* name) {
  const Candidate best_first[] = {
#if defined(__x86_64__)
      {&kAvx512, __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl") && has_vnni()},
      {&kAvx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#elif defined(__aarch64__)
      {&kNeonDot, (getauxval(AT_HWCAP) >> 20 & 1) != 0},  // HWCAP_ASIMDDP, absent from old headers
      {&kNeon, true},
#endif
      {&kPortable, true},
  };
  for (const Candidate& candidate : best_first) {
    if (candidate.usable && (!name || !*name || strcmp(name, candidate.kernels->name) == 0)) {
      return candidate.kernels;
    }
  }
  return nullptr;
}

}  // namespace eg
