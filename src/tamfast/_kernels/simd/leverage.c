#include "leverage.h"
#include "vector.h"

/* HEIGHT rows of the root by SPAN vectors of the block's rows, and their operands, fill the registers. */
#define HEIGHT (TILE == 5 ? 8 : 4)
#define SPAN 3

INLINE void add_tile(const double *x, ptrdiff_t ld, const double *const *lines, ptrdiff_t depth,
                     int span, const char *fetch, ptrdiff_t fetch_step, double *out)
{
    vec sums[HEIGHT][SPAN], z[SPAN];
    UNROLL for (int i = 0; i < HEIGHT; i++)
        UNROLL for (int k = 0; k < span; k++)
            sums[i][k] = splat(0);
    for (ptrdiff_t j = 0; j < depth; j++, x += ld, fetch += fetch_step) {
        PREFETCH(fetch);
        UNROLL for (int k = 0; k < span; k++) {
            z[k] = load(x + k * LANES);
            IN_REGISTER(z[k]);
        }
        UNROLL for (int i = 0; i < HEIGHT; i++)
            UNROLL for (int k = 0; k < span; k++)
                sums[i][k] = multiply_add(splat(lines[i][j]), z[k], sums[i][k]);
    }
    UNROLL for (int k = 0; k < span; k++) {
        vec form = load(out + k * LANES);
        UNROLL for (int i = 0; i < HEIGHT; i++)
            form = multiply_add(sums[i][k], sums[i][k], form);
        store(out + k * LANES, form);
    }
}

static void add_forms(const tf_block *block, const double *root, ptrdiff_t rank, ptrdiff_t reach,
                      const double *zeros, const tf_lookahead *next, double *out)
{
    const ptrdiff_t width = block->n_dense, n = block->n_padded, ld = block->ld;
    ptrdiff_t stretch = 0;
    /* Deepest panels first, since each tile fetches a stretch of the next block as it goes. */
    for (ptrdiff_t last = rank; last > 0; last -= HEIGHT) {
        /* One panel reads every column, so that a NaN in any of them shows. */
        const ptrdiff_t depth = last < rank && last + reach < width ? last + reach : width;
        const double *lines[HEIGHT];
        ptrdiff_t at = 0;
        for (int i = 0; i < HEIGHT; i++)
            lines[i] = i < last ? root + (last - 1 - i) * width : zeros;
        for (; at + SPAN * LANES <= n; at += SPAN * LANES, stretch++) {
            const int fetches = stretch < next->count;
            add_tile(block->dense + at, ld, lines, depth, SPAN,
                     fetches ? next->starts[stretch] : (const char *)zeros,
                     fetches ? next->bytes / depth : 0, out + at);
        }
        for (; at < n; at += LANES)
            add_tile(block->dense + at, ld, lines, depth, 1, (const char *)zeros, 0, out + at);
    }
}

const tf_leverage TF_TABLE(leverage) = {add_forms};
