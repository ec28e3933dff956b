#include "lasso.h"
#include "vector.h"

/* Vectors that hold one row of a batch. */
#define PARTS (TF_BATCH / LANES)

static void axpy(ptrdiff_t n, double a, const double *x, double *y)
{
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(y + i, multiply_add(splat(a), load(x + i), load(y + i)));
    for (; i < n; i++)
        y[i] += a * x[i];
}

/* Each value of X is broadcast over a row of residuals, so its memory order does not matter. */
INLINE void tile(const char *x, int is_float32, ptrdiff_t n_rows, int width, ptrdiff_t row_stride,
                 ptrdiff_t column_stride, const double *residuals, double *out)
{
    vec sums[TF_BATCH];
    UNROLL for (int k = 0; k < width * PARTS; k++)
        sums[k] = load(out + k * LANES);
    for (ptrdiff_t i = 0; i < n_rows; i++, x += row_stride, residuals += TF_BATCH) {
        /* One line of a later tile: of the next one if X is stored by column. */
        PREFETCH(row_stride < column_stride ? x + (width + i % width) * column_stride : x + 256);
        UNROLL for (int j = 0; j < width; j++) {
            const char *at = x + j * column_stride;
            vec value = splat(is_float32 ? *(const float *)at : *(const double *)at);
            UNROLL for (int k = 0; k < PARTS; k++)
                sums[j * PARTS + k] =
                    multiply_add(value, load(residuals + k * LANES), sums[j * PARTS + k]);
        }
    }
    UNROLL for (int k = 0; k < width * PARTS; k++)
        store(out + k * LANES, sums[k]);
}

INLINE void correlate_as(const char *X, int is_float32, ptrdiff_t n_rows, ptrdiff_t n_columns,
                         ptrdiff_t row_stride, ptrdiff_t column_stride, const double *residuals,
                         double *out)
{
    /* Stored by row, X is read as a few streams; by column, the residuals must stay in cache. */
    const ptrdiff_t height = row_stride < column_stride ? 4096 : 16;
    for (ptrdiff_t i = 0; i < n_rows; i += height) {
        const ptrdiff_t count = n_rows - i < height ? n_rows - i : height;
        const char *x = X + i * row_stride;
        const double *r = residuals + i * TF_BATCH;
        ptrdiff_t j = 0;
        for (; j + LANES <= n_columns; j += LANES)
            tile(x + j * column_stride, is_float32, count, LANES, row_stride, column_stride, r,
                 out + j * TF_BATCH);
        for (; j < n_columns; j++)
            tile(x + j * column_stride, is_float32, count, 1, row_stride, column_stride, r,
                 out + j * TF_BATCH);
    }
}

static void correlate_dense(const char *X, int is_float32, ptrdiff_t n_rows, ptrdiff_t n_columns,
                            ptrdiff_t row_stride, ptrdiff_t column_stride, const double *residuals,
                            double *out)
{
    if (is_float32)
        correlate_as(X, 1, n_rows, n_columns, row_stride, column_stride, residuals, out);
    else
        correlate_as(X, 0, n_rows, n_columns, row_stride, column_stride, residuals, out);
}

static void correlate_sparse(const ptrdiff_t *bounds, const int *rows, const double *values,
                             ptrdiff_t n_columns, const double *residuals, double *out)
{
    for (ptrdiff_t j = 0; j < n_columns; j++, out += TF_BATCH) {
        vec sums[PARTS];
        UNROLL for (int k = 0; k < PARTS; k++)
            sums[k] = load(out + k * LANES);
        for (ptrdiff_t e = bounds[j]; e < bounds[j + 1]; e++) {
            const double *r = residuals + (ptrdiff_t)rows[e] * TF_BATCH;
            UNROLL for (int k = 0; k < PARTS; k++)
                sums[k] = multiply_add(splat(values[e]), load(r + k * LANES), sums[k]);
        }
        UNROLL for (int k = 0; k < PARTS; k++)
            store(out + k * LANES, sums[k]);
    }
}

const tf_lasso TF_TABLE(lasso) = {dot, axpy, correlate_dense, correlate_sparse};
