#include "vector.h"

#include "basis.h"
#include "elementary.h"

INLINE void repeat_last(double *x, ptrdiff_t n)
{
    for (ptrdiff_t i = n; i % LANES; i++)
        x[i] = x[n - 1];
}

static double normalize(double *u, ptrdiff_t n, double scale)
{
    vec most = splat(0), poison = splat(0);
    double result = 0, flag = 0;
    repeat_last(u, n);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = load(u + i) * scale;
        store(u + i, x);
        most = larger(larger(x, -x), most);
        poison += x - x;
    }
    for (int k = 0; k < LANES; k++) {
        result = LANE(most, k) > result ? LANE(most, k) : result;
        flag += LANE(poison, k);
    }
    return result + flag;
}

static int widen(double *x, ptrdiff_t n, double *range)
{
    vec low = splat(range[0]), high = splat(range[1]), poison = splat(0);
    int finite = 1;
    repeat_last(x, n);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec value = load(x + i);
        low = smaller(value, low), high = larger(value, high);
        poison += value - value;
    }
    for (int k = 0; k < LANES; k++) {
        range[0] = LANE(low, k) < range[0] ? LANE(low, k) : range[0];
        range[1] = LANE(high, k) > range[1] ? LANE(high, k) : range[1];
        finite &= LANE(poison, k) == 0;
    }
    return finite;
}

INLINE void horner(const double *table, ptrdiff_t n_powers, ptrdiff_t width, const double *t,
                   ptrdiff_t n, int last, int offset, double *restrict values, int *restrict columns)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *piece = table + columns[i] * n_powers * width;
        columns[i] = offset + (columns[i] < last ? columns[i] : last);
        if (width == TF_RUN) {
            double sum[TF_RUN], next[TF_RUN];
            memcpy(sum, piece, sizeof sum);
            UNROLL for (ptrdiff_t p = 1; p < n_powers; p++) {
                memcpy(next, piece + p * TF_RUN, sizeof next);
                add_run(next, t[i], sum);
                memcpy(sum, next, sizeof sum);
            }
            memcpy(values + i * TF_RUN, sum, sizeof sum);
            continue;
        }
        for (ptrdiff_t k = 0; k < width; k++) {
            double sum = piece[k];
            for (ptrdiff_t p = 1; p < n_powers; p++)
                sum = sum * t[i] + piece[p * width + k];
            values[i * width + k] = sum;
        }
    }
}

static void pieces(const tf_pieces *spec, double *u, ptrdiff_t n, int offset, double *values, int *columns)
{
    const tf_pieces s = *spec;
    const double count = (double)s.n_pieces;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = (smaller(larger(load(u + i), splat(s.lowest)), splat(s.highest)) - s.origin) * s.per_unit;
        vec piece;
        if (s.wraps)
            x -= count * nearest(x / count - 0.5);
        /* A NaN loses both comparisons, so the piece is always one of the table's. */
        piece = smaller(larger(nearest(x - 0.5), splat(0)), splat(count - 1));
        store(u + i, x - piece);
        UNROLL for (int k = 0; k < LANES; k++)
            columns[i + k] = (int)LANE(piece, k);
    }
    if (s.width == TF_RUN && s.n_powers == TF_RUN)
        horner(s.table, TF_RUN, TF_RUN, u, n, s.last_column, offset, values, columns);
    else if (s.width == TF_RUN && s.n_powers == 3)
        horner(s.table, 3, TF_RUN, u, n, s.last_column, offset, values, columns);
    else
        horner(s.table, s.n_powers, s.width, u, n, s.last_column, offset, values, columns);
}

/* Of 2 pi x: Taylor series for a quarter of the reduced angle, which is within pi/4; then doubled twice. */
INLINE void cos_sin(vec x, vec *cosine, vec *sine)
{
    const vec angle = (x - nearest(x)) * 1.5707963267948966, square = angle * angle;
    vec c = splat(1), s = splat(1);
    UNROLL for (int k = 16; k > 0; k -= 2) {
        c = multiply_add(square * (-1.0 / (k * (k - 1))), c, splat(1));
        s = multiply_add(square * (-1.0 / (k * (k + 1))), s, splat(1));
    }
    s *= angle;
    UNROLL for (int k = 0; k < 2; k++) {
        vec doubled = 2 * s * c;
        c = (c - s) * (c + s), s = doubled;
    }
    *cosine = c, *sine = s;
}

static void harmonics(const double *u, ptrdiff_t n, double turns, ptrdiff_t m, double *values, ptrdiff_t ld)
{
    double *cosines = values, *sines = values + m * ld;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec c, s;
        cos_sin(load(u + i) * turns, &c, &s);
        store(cosines + i, c), store(sines + i, s);
    }
    for (ptrdiff_t j = 1; j < m; j++)
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec c = load(cosines + (j - 1) * ld + i), s = load(sines + (j - 1) * ld + i);
            store(cosines + j * ld + i, c * load(cosines + i) - s * load(sines + i));
            store(sines + j * ld + i, s * load(cosines + i) + c * load(sines + i));
        }
}

/* A tail past exp(-FAR) is zero, since its products would be subnormal, which is slow. */
#define FAR 150

INLINE void apply_profile(int profile, const tf_radial s, ptrdiff_t n, double height, double *q)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec x = profile == TF_DECAY || profile == TF_POWER ? root(load(q + i)) : load(q + i);
        vec value = splat(s.polynomial[0]);
        for (ptrdiff_t p = 1; p < s.n_powers; p++)
            value = multiply_add(value, x, splat(s.polynomial[p]));
        if (profile == TF_LOG)
            value *= logarithm(x);
        else if (profile != TF_POWER)
            value = CHOOSE(x > FAR, splat(0), value * exponential(-at_most(x, splat(FAR))));
        store(q + i, height * value);
    }
}

static void radial(const tf_radial *spec, const double *u, ptrdiff_t n, ptrdiff_t ld, const double *centre,
                   double sharpness, double height, double *out)
{
    const tf_radial s = *spec;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec sum = splat(0);
        for (ptrdiff_t j = 0; j < s.n_inputs; j++) {
            const vec gap = load(u + j * ld + i) - centre[j];
            sum = multiply_add(gap, gap, sum);
        }
        store(out + i, sharpness * sum);
    }
    switch (s.profile) {
    case TF_GAUSS: apply_profile(TF_GAUSS, s, n, height, out); break;
    case TF_DECAY: apply_profile(TF_DECAY, s, n, height, out); break;
    case TF_POWER: apply_profile(TF_POWER, s, n, height, out); break;
    default: apply_profile(TF_LOG, s, n, height, out);
    }
}

INLINE void apply_activation(int activation, double *x, ptrdiff_t n, double bias, double scale)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec value = load(x + i) + bias, sine;
        if (activation == TF_RELU)
            value = at_least(value, splat(0));
        else if (activation == TF_TANH)
            value = 1 - 2 / (1 + exponential(2 * value));
        else
            cos_sin(value * 0.15915494309189535, &value, &sine);
        store(x + i, scale * value);
    }
}

static void activate(int activation, double *x, ptrdiff_t n, double bias, double scale)
{
    switch (activation) {
    case TF_RELU: apply_activation(TF_RELU, x, n, bias, scale); break;
    case TF_TANH: apply_activation(TF_TANH, x, n, bias, scale); break;
    default: apply_activation(TF_COS, x, n, bias, scale);
    }
}

static void leaves(const tf_cuts *cuts, const double *u, ptrdiff_t n, ptrdiff_t ld, int first, int *out)
{
    const tf_cuts c = *cuts;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec leaf = splat(first);
        for (ptrdiff_t k = 0; k < c.count; k++)
            leaf += CHOOSE(load(u + c.inputs[k] * ld + i) > c.thresholds[k], splat(c.steps[k]), splat(0));
        UNROLL for (int k = 0; k < LANES; k++)
            out[i + k] = (int)LANE(leaf, k);
    }
}

const tf_basis TF_TABLE(basis) = {
    .normalize = normalize,
    .widen = widen,
    .pieces = pieces,
    .harmonics = harmonics,
    .radial = radial,
    .activate = activate,
    .leaves = leaves,
};
