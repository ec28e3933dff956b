/* The inner loops of coordinate descent, and of checking columns against several residuals. */
#include "simd.h"

/* Residuals checked in one pass. They are interleaved, [row][TF_BATCH], as the results are. */
#define TF_BATCH 8

typedef struct {
    double (*dot)(ptrdiff_t n, const double *x, const double *y);
    /* y += a x. */
    void (*axpy)(ptrdiff_t n, double a, const double *x, double *y);
    /* out += X' residuals, for X of any strides in bytes. */
    void (*correlate_dense)(const char *X, int is_float32, ptrdiff_t n_rows, ptrdiff_t n_columns,
                            ptrdiff_t row_stride, ptrdiff_t column_stride, const double *residuals,
                            double *out);
    /* The same for compressed columns. */
    void (*correlate_sparse)(const ptrdiff_t *bounds, const int *rows, const double *values,
                             ptrdiff_t n_columns, const double *residuals, double *out);
} tf_lasso;
TF_TOPIC(lasso)
