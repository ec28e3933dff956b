/* Cross-products that involve a sparse column. */

/* Adds `height` values of row i times its runs from `first_run` on and times its dense part.
 * The dense part's zero padding may spill into the next row of `cross`, which it leaves unchanged. */
INLINE void add_products(const tf_block *b, ptrdiff_t i, const double *values, int height,
                         ptrdiff_t first_run, const double *dense, double *out, ptrdiff_t ld)
{
    double a[TF_RUN], x[TF_RUN];
    UNROLL for (int k = 0; k < height; k++)
        a[k] = values[k];
    for (ptrdiff_t at = first_run * b->ld + i; at < b->n_runs * b->ld; at += b->ld) {
        double *corner = out + b->run_column[at];
        memcpy(x, b->run_value + at * TF_RUN, sizeof x);
        UNROLL for (int k = 0; k < height; k++)
            add_run(corner + k * ld, a[k], x);
    }
    for (ptrdiff_t j = 0; j < b->n_dense; j += TF_RUN) {
        memcpy(x, dense + j, sizeof x);
        UNROLL for (int k = 0; k < height; k++)
            add_run(out + k * ld + b->n_sparse + j, a[k], x);
    }
}

static void scatter(const tf_block *block, const double *by_row, ptrdiff_t row_ld, double *cross,
                    ptrdiff_t ld)
{
    const tf_block b = *block;
    for (ptrdiff_t i = 0; b.entry_bounds && i < b.n_rows; i++)
        for (ptrdiff_t e = b.entry_bounds[i], end = b.entry_bounds[i + 1]; e < end; e++) {
            double *out = cross + b.entry_column[e] * ld, value = b.entry_value[e];
            for (ptrdiff_t other = e; other < end; other++)
                out[b.entry_column[other]] += value * b.entry_value[other];
            if (ld >= TF_RUN)
                add_products(&b, i, &value, 1, 0, by_row + i * row_ld, out, ld);
            else /* The padding could spill past the end of so small a matrix. It has no runs. */
                for (ptrdiff_t j = 0; j < b.n_dense; j++)
                    out[b.n_sparse + j] += value * by_row[i * row_ld + j];
        }
    /* One run at a time, so that the strip of `cross` it writes stays in the first-level cache. */
    for (ptrdiff_t a = 0; a < b.n_runs; a++)
        for (ptrdiff_t i = 0, at = a * b.ld; i < b.n_rows; i++, at++)
            add_products(&b, i, b.run_value + at * TF_RUN, TF_RUN, a, by_row + i * row_ld,
                         cross + b.run_column[at] * ld, ld);
}
