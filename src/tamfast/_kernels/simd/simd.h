/* The inner loops, compiled once per instruction set and chosen at run time. */
#ifndef TAMFAST_SIMD_H
#define TAMFAST_SIMD_H

#include <stddef.h>

/* Dense columns are padded with zeros to a multiple of TF_PAD rows: the widest vector. */
#define TF_PAD 8
/* A run is this many adjacent non-zeros of a row, as a cubic spline has. */
#define TF_RUN 4
/* Memory is read fastest this many columns at a time. */
#define TF_TOGETHER 8

#if defined(__GNUC__) || defined(__clang__)
/* Without the empty statement, GCC deletes a function that does nothing but prefetch. */
#define PREFETCH(p) do { __builtin_prefetch(p, 0, 2); __asm__ volatile(""); } while (0)
#else
#define PREFETCH(p) (void)(p)
#endif

/* A cache-sized set of rows. Its columns are, in order: those that hold single entries, those
 * that hold runs, and the dense ones. Within a row, column numbers ascend. */
typedef struct {
    ptrdiff_t n_rows, n_padded, ld;
    ptrdiff_t n_sparse, n_dense, n_runs;
    double *dense;           /* [column][ld] */
    ptrdiff_t *entry_bounds; /* [row + 1], or NULL without single entries */
    int *entry_column;
    double *entry_value;
    int *run_column;   /* [run][ld] */
    double *run_value; /* [run][ld][TF_RUN] */
} tf_block;

/* Memory that the next block will read, fetched while this one is multiplied. */
typedef struct {
    const char **starts;
    ptrdiff_t count, bytes;
} tf_lookahead;

/* A topic is a table of loops, the struct tf_<topic>, which simd/<topic>.c defines for each level as
 * TF_TABLE(topic). TF_TOPIC(topic) declares tf_<topic>_at(level), which picks one of them. */
enum { TF_baseline, TF_neon, TF_avx2, TF_avx512 };
#define TF_PASTE(a, b) a##b
#define TF_JOIN(a, b) TF_PASTE(a, b)
#define TF_TABLE(topic) TF_JOIN(tf_##topic##_, TF_LEVEL)
#if defined(TF_HAVE_X86)
#define TF_PICK(t) level == TF_avx512 ? &t##_avx512 : level == TF_avx2 ? &t##_avx2 : &t##_baseline
#elif defined(TF_HAVE_NEON)
#define TF_PICK(t) level == TF_neon ? &t##_neon : &t##_baseline
#else
#define TF_PICK(t) ((void)level, &t##_baseline)
#endif
#define TF_TOPIC(topic)                                                                            \
    extern const tf_##topic tf_##topic##_baseline, tf_##topic##_neon, tf_##topic##_avx2,           \
        tf_##topic##_avx512;                                                                       \
    static inline const tf_##topic *tf_##topic##_at(int level) { return TF_PICK(tf_##topic); }

typedef struct {
    const char *name;
    int level;
    /* Widest block for which `syrk` beats BLAS. */
    ptrdiff_t syrk_width;
    /* out[j][i] = row i's entry j - shift[j]. Row i starts at first + (index ? index[i] : i) * stride. */
    void (*transpose)(const char *first, ptrdiff_t stride, const ptrdiff_t *index, int is_float32,
                      ptrdiff_t n_rows, ptrdiff_t n_columns, const double *shift, double *out,
                      ptrdiff_t ld);
    /* out[i] = contiguous[i] - shift. */
    void (*copy)(const char *contiguous, int is_float32, ptrdiff_t n, double shift, double *out);
    /* `multiply` with no block, to the same bits: out = rows coef, and out += columns coef, for
     * up to TF_TOGETHER contiguous columns. */
    void (*multiply_rows)(const char *first, ptrdiff_t stride, const ptrdiff_t *index, int is_float32,
                          ptrdiff_t n_rows, ptrdiff_t n_columns, const double *coef, double *out);
    void (*add_columns)(const char *const *columns, int count, int is_float32, ptrdiff_t n,
                        const double *coef, double *out);
    /* out = x + addend, in place or not. Returns whether every value is finite. */
    int (*add_finite)(const double *x, ptrdiff_t n, double addend, double *out);
    /* Scales rows by the roots of their weights, left in `roots`. Returns how many are not zero. */
    ptrdiff_t (*weigh)(tf_block *, const double *weights, double *roots);
    /* Adds the dense columns' cross-products to the upper triangle of row-major `cross`. */
    void (*syrk)(const tf_block *, double *cross, ptrdiff_t ld, const tf_lookahead *);
    /* The dense columns as float32, and `syrk` on a block whose every double is two of those.
     * NULL at a level that has no such loops. */
    void (*round_to_singles)(const tf_block *, float *out, ptrdiff_t ld);
    void (*syrk_singles)(const tf_block *, double *cross, ptrdiff_t ld, const tf_lookahead *);
    /* As `syrk` for every product with a sparse column. `by_row` is the dense part, transposed. */
    void (*scatter)(const tf_block *, const double *by_row, ptrdiff_t row_ld, double *cross,
                    ptrdiff_t ld);
    /* Overwrites the upper triangle of a with R, where R'R = a, and spoils the lower. Not zero if a
     * is not positive definite. */
    int (*factor)(ptrdiff_t n, double *a, ptrdiff_t ld);
    /* out = block v, and out += block' r. */
    void (*multiply)(const tf_block *, const double *v, double *out);
    void (*correlate)(const tf_block *, const double *r, double *out);
    double (*dot)(ptrdiff_t n, const double *x, const double *y);
    /* `multiply` and `correlate` in double-double, for blocks without runs. */
    void (*multiply_exactly)(const tf_block *, const double *v, double *high, double *low);
    void (*correlate_exactly)(const tf_block *, const double *r_high, const double *r_low,
                              double *high, double *low);
} tf_kernels;
TF_TOPIC(kernels)

/* The rank-th best set that this CPU can run, or NULL past the last. */
const tf_kernels *tf_supported(int rank);

#endif
