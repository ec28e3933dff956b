/* The vector type of the instruction set being compiled, and all that differs between sets. */
#include <math.h>
#include <string.h>

#include "simd.h"

#if defined(__GNUC__) || defined(__clang__)
#define HAS_VECTORS 1
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#else
#define HAS_VECTORS 0
#define INLINE static __forceinline
#define UNROLL
#endif

/* TILE * TILE sums and TILE + 1 operands must fit in the registers. */
#if defined(TF_LEVEL_avx512)
#include <immintrin.h>
#define LANES 8
#define TILE 5
#define SYRK_WIDTH 100000
#define FMA _mm512_fmadd_pd
#define FMA_SINGLES _mm512_fmadd_ps
#define SQRT _mm512_sqrt_pd
#elif defined(TF_LEVEL_avx2)
#include <immintrin.h>
#define LANES 4
#define TILE 3
#define SYRK_WIDTH 128
#define FMA _mm256_fmadd_pd
#define FMA_SINGLES _mm256_fmadd_ps
#define SQRT _mm256_sqrt_pd
#elif defined(TF_LEVEL_neon)
#include <arm_neon.h>
#define LANES 2
#define TILE 5
#define SYRK_WIDTH 128
#define FMA(a, b, c) (vec) vfmaq_f64((float64x2_t)(c), (float64x2_t)(a), (float64x2_t)(b))
#define SQRT(a) (vec) vsqrtq_f64((float64x2_t)(a))
#else
#define LANES (HAS_VECTORS ? 2 : 1)
#define TILE 3
#define SYRK_WIDTH 16
#endif

#if HAS_VECTORS
typedef double vec __attribute__((vector_size(8 * LANES)));
typedef long long mask __attribute__((vector_size(8 * LANES)));
typedef float narrow __attribute__((vector_size(4 * LANES)));
#define LANE(v, i) (v)[i]
#define WIDEN(v) __builtin_convertvector(v, vec)
#define ZERO_WHERE_ZERO(test, v) (vec)((mask)(v) & (mask)((test) != 0))
#else
typedef double vec;
typedef float narrow;
#define LANE(v, i) (v)
#define WIDEN(v) (double)(v)
#define ZERO_WHERE_ZERO(test, v) ((test) != 0 ? (v) : 0.0)
#endif

INLINE vec splat(double x) { return x - (vec){0}; }

INLINE vec load(const void *p)
{
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

INLINE void store(double *p, vec v) { memcpy(p, &v, sizeof v); }

INLINE vec load_as(const char *p, int is_float32)
{
    narrow v;
    if (!is_float32)
        return load(p);
    memcpy(&v, p, sizeof v);
    return WIDEN(v);
}

/* The first `count` < LANES values, without touching memory past them. */
INLINE vec load_some(const char *p, int is_float32, int count)
{
#if LANES == 8
    __mmask8 keep = (__mmask8)((1 << count) - 1);
    return is_float32 ? _mm512_cvtps_pd(_mm512_castps512_ps256(_mm512_maskz_loadu_ps(keep, p)))
                      : _mm512_maskz_loadu_pd(keep, p);
#elif LANES == 4
    __m128i keep = _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3));
    return is_float32 ? _mm256_cvtps_pd(_mm_maskload_ps((const float *)p, keep))
                      : _mm256_maskload_pd((const double *)p, _mm256_cvtepi32_epi64(keep));
#else
    (void)count;
    return splat(is_float32 ? *(const float *)p : *(const double *)p);
#endif
}

#ifdef FMA
INLINE vec multiply_add(vec a, vec b, vec c) { return FMA(a, b, c); }
INLINE vec product_error(vec a, vec b, vec product) { return FMA(a, b, -product); }
INLINE vec root(vec a) { return SQRT(a); }
#else
INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }

INLINE vec product_error(vec a, vec b, vec product)
{
    for (int i = 0; i < LANES; i++)
        LANE(a, i) = fma(LANE(a, i), LANE(b, i), -LANE(product, i));
    return a;
}

INLINE vec root(vec a)
{
    for (int i = 0; i < LANES; i++)
        LANE(a, i) = sqrt(LANE(a, i));
    return a;
}
#endif

/* Both give b if either is NaN. */
#if LANES == 8
#define larger _mm512_max_pd
#define smaller _mm512_min_pd
#elif LANES == 4
#define larger _mm256_max_pd
#define smaller _mm256_min_pd
#else
#if HAS_VECTORS
INLINE vec larger(vec a, vec b)
{
    mask first = (mask)(a > b);
    return (vec)(((mask)a & first) | ((mask)b & ~first));
}
#else
INLINE vec larger(vec a, vec b) { return a > b ? a : b; }
#endif
INLINE vec smaller(vec a, vec b) { return -larger(-a, -b); }
#endif

INLINE double total(vec v)
{
    double sum = 0;
#if LANES == 8
    sum = _mm512_reduce_add_pd(v);
#else
    UNROLL for (int i = 0; i < LANES; i += 2)
        sum += LANES == 1 ? LANE(v, i) : LANE(v, i) + LANE(v, i + 1);
#endif
    return sum;
}

static inline double dot(ptrdiff_t n, const double *x, const double *y)
{
    vec sums[4] = {0};
    double rest = 0;
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        UNROLL for (int k = 0; k < 4; k++)
            sums[k] = multiply_add(load(x + i + k * LANES), load(y + i + k * LANES), sums[k]);
    for (; i + LANES <= n; i += LANES)
        sums[0] = multiply_add(load(x + i), load(y + i), sums[0]);
    for (; i < n; i++)
        rest += x[i] * y[i];
    return rest + total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* To the nearest integer, for magnitudes below 2^51. */
INLINE vec nearest(vec x) { return (x + 6755399441055744.0) - 6755399441055744.0; }

/* out[0..TF_RUN) += a * x[0..TF_RUN). */
INLINE void add_run(double *out, double a, const double *x)
{
#if HAS_VECTORS && LANES >= TF_RUN
    _mm256_storeu_pd(out, _mm256_fmadd_pd(_mm256_set1_pd(a), _mm256_loadu_pd(x), _mm256_loadu_pd(out)));
#else
    UNROLL for (int i = 0; i < TF_RUN; i += LANES)
        store(out + i, multiply_add(splat(a), load(x + i), load(out + i)));
#endif
}

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

/* Swaps a's odd groups of `size` lanes with b's even ones: one stage of a transposition. */
INLINE void exchange(vec *a, vec *b, int size)
{
    vec x = *a, y = *b;
#if LANES == 8
    *a = size == 1   ? SHUFFLE(x, y, 0, 8, 2, 10, 4, 12, 6, 14)
         : size == 2 ? SHUFFLE(x, y, 0, 1, 8, 9, 4, 5, 12, 13)
                     : SHUFFLE(x, y, 0, 1, 2, 3, 8, 9, 10, 11);
    *b = size == 1   ? SHUFFLE(x, y, 1, 9, 3, 11, 5, 13, 7, 15)
         : size == 2 ? SHUFFLE(x, y, 2, 3, 10, 11, 6, 7, 14, 15)
                     : SHUFFLE(x, y, 4, 5, 6, 7, 12, 13, 14, 15);
#elif LANES == 4
    *a = size == 1 ? SHUFFLE(x, y, 0, 4, 2, 6) : SHUFFLE(x, y, 0, 1, 4, 5);
    *b = size == 1 ? SHUFFLE(x, y, 1, 5, 3, 7) : SHUFFLE(x, y, 2, 3, 6, 7);
#elif LANES == 2
    *a = SHUFFLE(x, y, 0, 2);
    *b = SHUFFLE(x, y, 1, 3);
#endif
    (void)x, (void)y, (void)size;
}

#define STAGES (LANES == 8 ? 3 : LANES / 2)

INLINE void transpose_square(vec v[LANES])
{
    UNROLL for (int stage = 0; stage < STAGES; stage++)
        UNROLL for (int i = 0; i < LANES; i++)
            if (!(i >> stage & 1))
                exchange(&v[i], &v[i | 1 << stage], 1 << stage);
}

/* A `vec` may also carry twice as many floats. Only x86 has the loops that use them. */
#define HAS_SINGLE (LANES >= 4)
#if HAS_SINGLE
typedef float singles __attribute__((vector_size(8 * LANES)));
#else
typedef vec singles;
#define FMA_SINGLES multiply_add
#endif

/* Lane i of the result is the sum of v[i]'s lanes; if `single`, as a pair of floats. */
INLINE vec sum_lanes(vec v[LANES], int single)
{
    UNROLL for (int stage = 0; stage < STAGES; stage++)
        UNROLL for (int i = 0; i < LANES; i += 2 << stage) {
            exchange(&v[i], &v[i | 1 << stage], 1 << stage);
            v[i] = single ? (vec)((singles)v[i] + (singles)v[i | 1 << stage]) : v[i] + v[i | 1 << stage];
        }
    return v[0];
}

INLINE vec sum_each(vec v[LANES]) { return sum_lanes(v, 0); }

/* Stops the compiler from loading a value again for each of its uses. */
#if LANES >= 4
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define IN_REGISTER(v) (void)(v)
#endif
