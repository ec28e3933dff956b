/* Cholesky of a small matrix, where LAPACK spends more on set-up and threads than on arithmetic. */

#define BAND 4
#define REACH (TILE == 5 ? 4 : 2)

/* Takes the finished rows from..to out of `height` rows, over `count` vectors from column j. */
INLINE void reduce_tile(double *a, ptrdiff_t ld, ptrdiff_t from, ptrdiff_t to, int height,
                        ptrdiff_t j, int count)
{
    vec sums[BAND][REACH] = {0}, x[REACH];
    for (const double *row = a + from * ld; row < a + to * ld; row += ld) {
        UNROLL for (int v = 0; v < count; v++)
            x[v] = load(row + j + v * LANES);
        UNROLL for (int r = 0; r < height; r++)
            UNROLL for (int v = 0; v < count; v++)
                sums[r][v] = multiply_add(splat(row[to + r]), x[v], sums[r][v]);
    }
    UNROLL for (int r = 0; r < height; r++)
        UNROLL for (int v = 0; v < count; v++) {
            double *out = a + (to + r) * ld + j + v * LANES;
            store(out, load(out) - sums[r][v]);
        }
}

/* Vectors end at the right edge, so the first may overhang the diagonal, but never column 0. */
INLINE ptrdiff_t first_vector(ptrdiff_t n, ptrdiff_t column)
{
    ptrdiff_t j = n - (n - column + LANES - 1) / LANES * LANES;
    return j < 0 ? j + LANES : j;
}

INLINE void reduce_rows(double *a, ptrdiff_t n, ptrdiff_t ld, ptrdiff_t from, ptrdiff_t to, int height)
{
    ptrdiff_t j = first_vector(n, to);
    for (ptrdiff_t r = to; r < to + height; r++)
        for (ptrdiff_t i = from; i < to; i++)
            for (ptrdiff_t k = r; k < j; k++)
                a[r * ld + k] -= a[i * ld + r] * a[i * ld + k];
    for (; j + REACH * LANES <= n; j += REACH * LANES)
        reduce_tile(a, ld, from, to, height, j, REACH);
    for (; j < n; j += LANES)
        reduce_tile(a, ld, from, to, height, j, 1);
}

static int factor(ptrdiff_t n, double *a, ptrdiff_t ld)
{
    /* Whatever lay under an overhang might be subnormal, and slow. */
    for (ptrdiff_t k = 1; k < n; k++)
        for (ptrdiff_t j = first_vector(n, k - k % BAND); j < k; j++)
            a[k * ld + j] = 0;
    for (ptrdiff_t k = 0; k < n; k++) {
        double *row = a + k * ld, scale;
        ptrdiff_t j = first_vector(n, k);
        if (k % BAND == 0 && k + BAND <= n)
            reduce_rows(a, n, ld, 0, k, BAND);
        else
            reduce_rows(a, n, ld, k < n - n % BAND ? k - k % BAND : 0, k, 1);
        if (!(row[k] > 0))
            return 1;
        scale = sqrt(row[k]) * (1 / row[k]);
        for (ptrdiff_t i = k; i < j; i++)
            row[i] *= scale;
        for (; j < n; j += LANES)
            store(row + j, load(row + j) * scale);
    }
    return 0;
}
