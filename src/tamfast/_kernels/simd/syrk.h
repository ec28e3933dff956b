/* Cross-products of dense columns. Vectors run along the rows, so no width wastes a lane. */

typedef struct {
    const double *left, *right;
    ptrdiff_t ld, n_padded;
    double *cross;
    ptrdiff_t cross_ld;
    const char *fetch[2];
    ptrdiff_t fetch_step;
} tile_job;

/* `height` left columns by `width` right ones; on the diagonal, the upper triangle alone. */
INLINE void tile(const tile_job *job, int height, int width, int diagonal, int single)
{
    const double *left = job->left, *right = job->right, *end = left + job->n_padded;
    const char *first = job->fetch[0], *second = job->fetch[1];
    const ptrdiff_t ld = job->ld, step = job->fetch_step;
    vec sums[TILE * TILE + LANES];
    singles single_sums[TILE * TILE]; /* Of their own type, or they would not stay in registers. */
    union {
        double whole;
        float halves[2];
    } totals[TILE * TILE + LANES];
    int count = 0;

    UNROLL for (int k = 0; k < TILE * TILE; k++)
        sums[k] = splat(0), single_sums[k] = (singles)splat(0);
    UNROLL for (int k = 0; k < LANES; k++)
        sums[TILE * TILE + k] = splat(0);
    for (; left < end; left += LANES, right += LANES, first += step, second += step) {
        vec b[TILE];
        PREFETCH(first);
        PREFETCH(second);
        UNROLL for (int j = 0; j < width; j++)
            b[j] = load(right + j * ld);
        count = 0;
        UNROLL for (int i = 0; i < height; i++) {
            vec a = diagonal ? b[i] : load(left + i * ld);
            IN_REGISTER(a);
            UNROLL for (int j = 0; j < width; j++)
                if (!diagonal || j >= i) {
                    if (single)
                        single_sums[count] = FMA_SINGLES((singles)a, (singles)b[j], single_sums[count]);
                    else
                        sums[count] = multiply_add(a, b[j], sums[count]);
                    count++;
                }
        }
    }
    count = diagonal ? width * (width + 1) / 2 : height * width;
    UNROLL for (int k = 0; k < count; k++)
        if (single) {
            IN_REGISTER(single_sums[k]);
            sums[k] = (vec)single_sums[k];
        }
    UNROLL for (int k = 0; k < count; k += LANES)
        store(&totals[k].whole, sum_lanes(sums + k, single));
    count = 0;
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int j = 0; j < width; j++)
            if (!diagonal || j >= i) {
                job->cross[i * job->cross_ld + j] +=
                    single ? totals[count].halves[0] + totals[count].halves[1] : totals[count].whole;
                count++;
            }
}

INLINE void any_tile(const tile_job *job, ptrdiff_t width, int single)
{
#define CASE(n)                                                                                    \
    case n:                                                                                        \
        if (job->left == job->right)                                                               \
            tile(job, n, n, 1, single);                                                            \
        else                                                                                       \
            tile(job, TILE, n, 0, single);                                                         \
        break
    switch (width) {
        CASE(1);
        CASE(2);
        CASE(3);
#if TILE == 5
        CASE(4);
        CASE(5);
#endif
    }
#undef CASE
}

/* Columns that stay in the second-level cache while every left tile passes over them. */
#define PANEL (24 * TILE)

INLINE void all_tiles(const tf_block *block, double *cross, ptrdiff_t ld, const tf_lookahead *next,
                      int single)
{
    const ptrdiff_t n = block->n_dense, side = (n + TILE - 1) / TILE, n_tiles = side * (side + 1) / 2;
    /* The next block's fetches are spread evenly: `share` tiles to a stretch, or two stretches to a tile. */
    const ptrdiff_t share = next->count && n_tiles >= next->count ? n_tiles / next->count : 1;
    const ptrdiff_t per_tile = n_tiles >= next->count ? 1 : 2, part = next->bytes / share;
    const ptrdiff_t step = part * LANES / block->n_padded;
    ptrdiff_t stretch = 0, done = 0;
    tile_job job = {.ld = block->ld, .n_padded = block->n_padded, .cross_ld = ld};

    for (ptrdiff_t panel = 0; panel < n; panel += PANEL) {
        const ptrdiff_t stop = panel + PANEL < n ? panel + PANEL : n;
        for (ptrdiff_t i = 0; i < stop; i += TILE)
            for (ptrdiff_t j = i > panel ? i : panel; j < stop; j += TILE) {
                job.left = block->dense + i * block->ld;
                job.right = block->dense + j * block->ld;
                job.cross = cross + i * ld + j;
                job.fetch[0] = job.fetch[1] = (const char *)job.left;
                job.fetch_step = 0;
                if (stretch < next->count) {
                    ptrdiff_t other = stretch + per_tile <= next->count ? stretch + per_tile - 1 : stretch;
                    job.fetch[0] = next->starts[stretch] + done * part;
                    job.fetch[1] = next->starts[other] + done * part;
                    job.fetch_step = step;
                    if (++done == share)
                        done = 0, stretch += per_tile;
                }
                any_tile(&job, stop - j < TILE ? stop - j : TILE, single);
            }
    }
}

static void syrk(const tf_block *block, double *cross, ptrdiff_t ld, const tf_lookahead *next)
{
    all_tiles(block, cross, ld, next, 0);
}

#if HAS_SINGLE
static void syrk_singles(const tf_block *block, double *cross, ptrdiff_t ld, const tf_lookahead *next)
{
    all_tiles(block, cross, ld, next, 1);
}

static void round_to_singles(const tf_block *block, float *out, ptrdiff_t ld)
{
    const tf_block b = *block;
    for (ptrdiff_t j = 0; j < b.n_dense; j++)
        for (ptrdiff_t i = 0; i < b.n_padded; i += LANES) {
            narrow v = __builtin_convertvector(load(b.dense + j * b.ld + i), narrow);
            memcpy(out + j * ld + i, &v, sizeof v);
        }
}
#endif
