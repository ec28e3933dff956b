/* Built with baseline flags, so that it runs on every CPU of the architecture. */
#include "simd.h"

#if defined(TF_HAVE_X86)
#include <cpuid.h>

/* The registers that the operating system must save, as bits of XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

/* Whether the CPU has FMA and a feature of CPUID leaf 7, and the system saves its registers.
   __builtin_cpu_supports will not do: it finds no feature in a Windows build by zig. */
static int runs(unsigned feature, unsigned registers)
{
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA))
        return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & registers) == registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & feature;
}
#endif

const tf_kernels *tf_supported(int rank)
{
    int levels[3];
    int count = 0;
#if defined(TF_HAVE_X86)
    if (runs(bit_AVX512F, SAVES_ZMM))
        levels[count++] = TF_avx512;
    if (runs(bit_AVX2, SAVES_YMM))
        levels[count++] = TF_avx2;
#elif defined(TF_HAVE_NEON)
    levels[count++] = TF_neon;
#endif
    levels[count++] = TF_baseline;
    return rank < count ? tf_kernels_at(levels[rank]) : NULL;
}
