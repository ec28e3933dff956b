/* Built with baseline flags, so that it runs on every CPU of the architecture. */
#include "simd.h"

const tf_kernels *tf_supported(int rank)
{
    int levels[3];
    int count = 0;
#if defined(TF_HAVE_X86)
    /* These also check that the operating system saves the wide registers. */
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f"))
        levels[count++] = TF_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        levels[count++] = TF_avx2;
#elif defined(TF_HAVE_NEON)
    levels[count++] = TF_neon;
#endif
    levels[count++] = TF_baseline;
    return rank < count ? tf_kernels_at(levels[rank]) : NULL;
}
