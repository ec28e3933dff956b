#include "sgd.h"
#include "vector.h"

INLINE tf_measures measure_as(const tf_iterate *iterate, const double *centre, const char *row,
                              int is_float32, const double *v, const char *ahead)
{
    const tf_iterate it = *iterate;
    const ptrdiff_t size = is_float32 ? 4 : 8;
    /* Two sums of each kind halve the chain of dependent additions. */
    vec product[2] = {splat(0), splat(0)}, norm[2] = {splat(0), splat(0)};
    ptrdiff_t j = 0;
#define TAKE(values, k)                                                                            \
    do {                                                                                           \
        vec z = (values) - load(centre + j), direction = z * load(it.gain + j);                    \
        product[k] = multiply_add(z, load(v + j), product[k]);                                     \
        norm[k] = multiply_add(z, direction, norm[k]);                                             \
        store(it.direction + j, direction);                                                        \
        j += LANES;                                                                                \
    } while (0)
#if LANES > 4
#define FIRST_FOUR(v) ((LANE(v, 0) + LANE(v, 2)) + (LANE(v, 1) + LANE(v, 3)))
    if (it.n <= 4) { /* Each step waits for these sums, so no empty lane is added. */
        PREFETCH(ahead);
        PREFETCH(ahead + it.n * size - 1);
        TAKE(load_some(row, is_float32, (int)it.n), 0);
        return (tf_measures){FIRST_FOUR(product[0]), FIRST_FOUR(norm[0])};
    }
#endif
    while (j + 2 * LANES <= it.n) {
        PREFETCH(ahead + j * size);
        if (LANES * size == 64)
            PREFETCH(ahead + j * size + 64);
        TAKE(load_as(row + j * size, is_float32), 0);
        TAKE(load_as(row + j * size, is_float32), 1);
    }
    if (j + LANES <= it.n) {
        PREFETCH(ahead + j * size);
        TAKE(load_as(row + j * size, is_float32), 0);
    }
    if (j < it.n) {
        PREFETCH(ahead + j * size);
        TAKE(load_some(row + j * size, is_float32, (int)(it.n - j)), 1);
    }
#undef TAKE
    PREFETCH(ahead + it.n * size - 1);
    return (tf_measures){total(product[0] + product[1]), total(norm[0] + norm[1])};
}

static tf_measures measure(const tf_iterate *iterate, const double *centre, const char *row,
                           int is_float32, const double *v, const char *ahead)
{
    return is_float32 ? measure_as(iterate, centre, row, 1, v, ahead)
                      : measure_as(iterate, centre, row, 0, v, ahead);
}

static void add(const tf_iterate *iterate, double multiple, double *out)
{
    const tf_iterate it = *iterate;
    for (ptrdiff_t j = 0; j < it.n; j += LANES)
        store(out + j, multiply_add(splat(multiple), load(it.direction + j), load(out + j)));
}

INLINE void update_as(const tf_iterate *iterate, double multiple, const double *along, double l2,
                      double l1_total, double weight, int is_penalized)
{
    const tf_iterate it = *iterate;
    for (ptrdiff_t j = 0; j < it.n; j += LANES) {
        vec coef = load(it.coef + j);
        if (is_penalized)
            coef *= larger(multiply_add(splat(-l2), load(it.gain + j), splat(1)), splat(0));
        coef = multiply_add(splat(multiple), load(along + j), coef);
        if (is_penalized && l1_total != 0) {
            vec whole = coef + load(it.withheld + j), lowest = load(it.gain + j) * -l1_total;
            vec withheld = -larger(-larger(whole, lowest), lowest);
            store(it.withheld + j, withheld);
            coef = whole - withheld;
        }
        store(it.coef + j, coef);
        if (weight != 0)
            store(it.sum + j, multiply_add(splat(weight), coef, load(it.sum + j)));
    }
}

static void update(const tf_iterate *iterate, double multiple, const double *along, double l2,
                   double l1_total, double weight)
{
    if (l2 != 0 || l1_total != 0)
        update_as(iterate, multiple, along, l2, l1_total, weight, 1);
    else
        update_as(iterate, multiple, along, 0, 0, weight, 0);
}

static void add_powers(const tf_block *block, double *sums, ptrdiff_t ld)
{
    /* The rows are times the roots of their weights, which the column of ones has become. */
    const double *roots = block->dense + (block->n_dense - 1) * block->ld;
    for (ptrdiff_t j = 0; j < block->n_dense; j++) {
        const double *x = block->dense + j * block->ld;
        vec first = splat(0), second = splat(0), fourth = splat(0);
        for (ptrdiff_t i = 0; i < block->n_padded; i += LANES) {
            vec square = load(x + i) * load(x + i);
            first = multiply_add(load(x + i), load(roots + i), first);
            second += square;
            fourth = multiply_add(square, square, fourth);
        }
        sums[j * ld] += total(first);
        sums[j * ld + 1] += total(second);
        sums[j * ld + 2] += total(fourth);
    }
}

const tf_sgd TF_TABLE(sgd) = {measure, add, update, add_powers};
