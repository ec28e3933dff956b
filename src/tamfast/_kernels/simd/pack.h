/* From the caller's memory into a block. */

/* Stores `count` transposed columns from j on; or with `coef`, adds their multiples to `sum`. */
INLINE vec deliver(vec v[LANES], int count, ptrdiff_t j, const double *coef, vec sum, double *out, ptrdiff_t ld)
{
    transpose_square(v);
    UNROLL for (int k = 0; k < LANES; k++)
        if (k < count && coef)
            sum = multiply_add(splat(coef[j + k]), v[k], sum);
        else if (k < count)
            store(out + (j + k) * ld, v[k]);
    return sum;
}

INLINE void transpose_as(const char *first, ptrdiff_t stride, const ptrdiff_t *index, int is_float32,
                         ptrdiff_t n_rows, ptrdiff_t n_columns, const double *shift,
                         const double *coef, double *out, ptrdiff_t ld)
{
    const ptrdiff_t size = is_float32 ? 4 : 8;
    /* Memory is fetched this far ahead: reading several at once hides the stream from the CPU. */
    const ptrdiff_t lead = index ? 128 : (8 + 4096 / (n_columns * size + 1)) * stride;
    for (ptrdiff_t i = 0; i < n_rows; i += LANES) {
        const char *row[LANES];
        vec v[LANES], sum = splat(0);
        ptrdiff_t j = 0;
        if (!index && i + LANES <= n_rows)
            UNROLL for (int k = 0; k < LANES; k++)
                row[k] = first + (i + k) * stride;
        else /* Past the end the last row repeats; the caller clears the padding. */
            UNROLL for (int k = 0; k < LANES; k++) {
                ptrdiff_t r = i + k < n_rows ? i + k : n_rows - 1;
                row[k] = first + (index ? index[r] : r) * stride;
                if (index && r + 16 < n_rows)
                    PREFETCH(first + index[r + 16] * stride);
            }
        for (; j + LANES <= n_columns; j += LANES) {
            vec offset = coef ? splat(0) : load(shift + j);
            UNROLL for (int k = 0; k < LANES; k++) {
                PREFETCH(row[k] + lead + j * size);
                v[k] = load_as(row[k] + j * size, is_float32) - offset;
            }
            sum = deliver(v, LANES, j, coef, sum, out + i, ld);
        }
        if (j < n_columns) {
            int rest = (int)(n_columns - j);
            vec offset = coef ? splat(0) : load_some((const char *)(shift + j), 0, rest);
            UNROLL for (int k = 0; k < LANES; k++) {
                PREFETCH(row[k] + lead + j * size);
                v[k] = load_some(row[k] + j * size, is_float32, rest) - offset;
            }
            sum = deliver(v, rest, j, coef, sum, out + i, ld);
        }
        if (coef)
            store(out + i, sum);
    }
}

static void transpose(const char *first, ptrdiff_t stride, const ptrdiff_t *index, int is_float32,
                      ptrdiff_t n_rows, ptrdiff_t n_columns, const double *shift, double *out,
                      ptrdiff_t ld)
{
    if (is_float32)
        transpose_as(first, stride, index, 1, n_rows, n_columns, shift, NULL, out, ld);
    else
        transpose_as(first, stride, index, 0, n_rows, n_columns, shift, NULL, out, ld);
}

static void multiply_rows(const char *first, ptrdiff_t stride, const ptrdiff_t *index, int is_float32,
                          ptrdiff_t n_rows, ptrdiff_t n_columns, const double *coef, double *out)
{
    if (coef && is_float32)
        transpose_as(first, stride, index, 1, n_rows, n_columns, NULL, coef, out, 0);
    else if (coef)
        transpose_as(first, stride, index, 0, n_rows, n_columns, NULL, coef, out, 0);
}

INLINE void add_columns_as(const char *const *columns, int count, int is_float32, ptrdiff_t n,
                           const double *coef, double *out)
{
    const ptrdiff_t size = is_float32 ? 4 : 8;
    const char *x[TF_TOGETHER];
    vec multiples[TF_TOGETHER], sum;
    ptrdiff_t i = 0;
    UNROLL for (int k = 0; k < count; k++)
        x[k] = columns[k], multiples[k] = splat(coef[k]);
    for (; i + LANES <= n; i += LANES) {
        sum = load(out + i);
        UNROLL for (int k = 0; k < count; k++)
            sum = multiply_add(multiples[k], load_as(x[k] + i * size, is_float32), sum);
        store(out + i, sum);
    }
    for (int k = 0; k < count && i < n; k++)
        store(out + i, multiply_add(splat(coef[k]), load_some(columns[k] + i * size, is_float32, (int)(n - i)),
                                    load(out + i)));
}

static void add_columns(const char *const *columns, int count, int is_float32, ptrdiff_t n,
                        const double *coef, double *out)
{
    UNROLL for (int halvings = 0; halvings < 4; halvings++) {
        const int part = TF_TOGETHER >> halvings;
        if (count & part && is_float32)
            add_columns_as(columns, part, 1, n, coef, out);
        else if (count & part)
            add_columns_as(columns, part, 0, n, coef, out);
        columns += count & part, coef += count & part;
    }
}

static int add_finite(const double *x, ptrdiff_t n, double addend, double *out)
{
    vec poison = splat(0);
    double flag = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        vec sum = load(x + i) + addend;
        poison += sum - sum;
        store(out + i, sum);
    }
    for (; i < n; i++)
        out[i] = x[i] + addend, flag += out[i] - out[i];
    return flag + total(poison) == 0;
}

static void copy(const char *contiguous, int is_float32, ptrdiff_t n, double shift, double *out)
{
    const ptrdiff_t size = is_float32 ? 4 : 8;
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        PREFETCH(contiguous + (i + n) * size); /* The same column of the next block. */
        store(out + i, load_as(contiguous + i * size, is_float32) - shift);
    }
    for (; i < n; i++)
        out[i] = (is_float32 ? ((const float *)contiguous)[i] : ((const double *)contiguous)[i]) - shift;
}

/* A row of weight zero becomes zeros whatever it held; a negative weight becomes NaN. */
static ptrdiff_t weigh(tf_block *block, const double *weights, double *roots)
{
    const tf_block b = *block;
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < b.n_padded; i += LANES)
        store(roots + i, root(load(weights + i)));
    for (ptrdiff_t i = 0; i < b.n_rows; i++)
        count += weights[i] != 0;
    for (ptrdiff_t j = 0; j < b.n_dense; j++)
        for (ptrdiff_t i = 0; i < b.n_padded; i += LANES) {
            double *x = b.dense + j * b.ld + i;
            store(x, ZERO_WHERE_ZERO(load(roots + i), load(x) * load(roots + i)));
        }
    for (ptrdiff_t a = 0; a < b.n_runs; a++)
        for (ptrdiff_t i = 0; i < b.n_rows; i++) {
            double *x = b.run_value + (a * b.ld + i) * TF_RUN, scale = roots[i];
            for (int k = 0; k < TF_RUN; k++)
                x[k] = scale != 0 ? x[k] * scale : 0;
        }
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++)
        for (ptrdiff_t e = b.entry_bounds[i]; e < b.entry_bounds[i + 1]; e++)
            b.entry_value[e] = roots[i] != 0 ? b.entry_value[e] * roots[i] : 0;
    return count;
}
