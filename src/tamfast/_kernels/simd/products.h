/* A block times a vector, and its transpose times one. */

static void multiply(const tf_block *block, const double *v, double *out)
{
    const tf_block b = *block;
    const double *dense_v = v + b.n_sparse;
    ptrdiff_t j = 0;
    memset(out, 0, b.n_padded * sizeof *out);
    for (; j + 4 <= b.n_dense; j += 4) {
        const double *x = b.dense + j * b.ld, coef[4] = {dense_v[j], dense_v[j + 1], dense_v[j + 2], dense_v[j + 3]};
        for (ptrdiff_t i = 0; i < b.n_padded; i += LANES) {
            vec sum = load(out + i);
            UNROLL for (int k = 0; k < 4; k++)
                sum = multiply_add(splat(coef[k]), load(x + k * b.ld + i), sum);
            store(out + i, sum);
        }
    }
    for (; j < b.n_dense; j++) {
        const vec coef = splat(dense_v[j]);
        for (ptrdiff_t i = 0; i < b.n_padded; i += LANES)
            store(out + i, multiply_add(coef, load(b.dense + j * b.ld + i), load(out + i)));
    }
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++) {
        double sum = 0;
        for (ptrdiff_t e = b.entry_bounds[i]; e < b.entry_bounds[i + 1]; e++)
            sum += b.entry_value[e] * v[b.entry_column[e]];
        out[i] += sum;
    }
    for (ptrdiff_t i = 0; b.n_runs && i < b.n_rows; i++) {
        double sums[TF_RUN] = {0};
        for (ptrdiff_t at = i; at < b.n_runs * b.ld; at += b.ld)
            UNROLL for (int k = 0; k < TF_RUN; k++)
                sums[k] += b.run_value[at * TF_RUN + k] * v[b.run_column[at] + k];
        out[i] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
}

static void correlate(const tf_block *block, const double *r, double *out)
{
    const tf_block b = *block;
    for (ptrdiff_t j = 0; j < b.n_dense; j += LANES) {
        const double *x[LANES];
        vec sums[LANES], totals;
        UNROLL for (int k = 0; k < LANES; k++) {
            x[k] = b.dense + (j + k < b.n_dense ? j + k : j) * b.ld;
            sums[k] = splat(0);
        }
        for (ptrdiff_t i = 0; i < b.n_padded; i += LANES)
            UNROLL for (int k = 0; k < LANES; k++)
                sums[k] = multiply_add(load(x[k] + i), load(r + i), sums[k]);
        totals = sum_each(sums);
        for (int k = 0; k < LANES && j + k < b.n_dense; k++)
            out[b.n_sparse + j + k] += LANE(totals, k);
    }
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++) {
        const double scale = r[i];
        for (ptrdiff_t e = b.entry_bounds[i]; e < b.entry_bounds[i + 1]; e++)
            out[b.entry_column[e]] += b.entry_value[e] * scale;
    }
    for (ptrdiff_t i = 0; b.n_runs && i < b.n_rows; i++)
        for (ptrdiff_t at = i; at < b.n_runs * b.ld; at += b.ld)
            add_run(out + b.run_column[at], r[i], b.run_value + at * TF_RUN);
}

/* (high, low) += a * b with no rounding error at double precision (Ogita, Rump and Oishi, 2005).
 * Contraction would break this, so the file is built with -ffp-contract=off. */
INLINE void add_exactly(vec *high, vec *low, vec a, vec b)
{
    vec product = a * b, sum = *high + product, part = sum - *high;
    *low += ((*high - (sum - part)) + (product - part)) + product_error(a, b, product);
    *high = sum;
}

INLINE void add_one_exactly(double *high, double *low, double a, double b)
{
    vec h = splat(*high), l = splat(*low);
    add_exactly(&h, &l, splat(a), splat(b));
    *high = LANE(h, 0), *low = LANE(l, 0);
}

static void multiply_exactly(const tf_block *block, const double *v, double *high, double *low)
{
    const tf_block b = *block;
    memset(high, 0, b.n_padded * sizeof *high);
    memset(low, 0, b.n_padded * sizeof *low);
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++)
        for (ptrdiff_t e = b.entry_bounds[i]; e < b.entry_bounds[i + 1]; e++)
            add_one_exactly(high + i, low + i, b.entry_value[e], v[b.entry_column[e]]);
    for (ptrdiff_t i = 0; i < b.n_padded; i += LANES) {
        vec h = load(high + i), l = load(low + i), rest = splat(0);
        for (ptrdiff_t j = 0; j < b.n_dense; j++)
            add_exactly(&h, &l, load(b.dense + j * b.ld + i), splat(v[b.n_sparse + j]));
        /* After cancellation `l` can exceed `h`; adding them puts the leading digits in `h`. */
        add_exactly(&h, &rest, l, splat(1));
        store(high + i, h), store(low + i, rest);
    }
}

static void correlate_exactly(const tf_block *block, const double *r_high, const double *r_low,
                              double *high, double *low)
{
    const tf_block b = *block;
    for (ptrdiff_t j = 0; j < b.n_dense; j += LANES) {
        const int count = b.n_dense - j < LANES ? (int)(b.n_dense - j) : LANES;
        vec highs[LANES] = {0}, lows[LANES] = {0}, h = splat(0), l;
        for (int k = 0; k < count; k++) {
            vec column_high = splat(0), column_low = splat(0);
            for (ptrdiff_t i = 0; i < b.n_padded; i += LANES) {
                vec x = load(b.dense + (j + k) * b.ld + i), error = x * load(r_low + i);
                add_exactly(&column_high, &error, x, load(r_high + i));
                column_low += error;
            }
            highs[k] = column_high, lows[k] = column_low;
        }
        l = sum_each(lows);
        transpose_square(highs);
        UNROLL for (int k = 0; k < LANES; k++)
            add_exactly(&h, &l, highs[k], splat(1));
        for (int k = 0; k < count; k++) {
            add_one_exactly(high + b.n_sparse + j + k, low + b.n_sparse + j + k, LANE(h, k), 1);
            low[b.n_sparse + j + k] += LANE(l, k);
        }
    }
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++)
        for (ptrdiff_t e = b.entry_bounds[i]; e < b.entry_bounds[i + 1]; e++) {
            add_one_exactly(high + b.entry_column[e], low + b.entry_column[e], b.entry_value[e], r_high[i]);
            low[b.entry_column[e]] += b.entry_value[e] * r_low[i];
        }
}
