/* The losses. Each gives a row's deviance D, its score -D'/2 and its curvature D''/2, where the
 * derivatives are with respect to the linear predictor. */
#include "glm.h"
#include "vector.h"

#include "elementary.h"

typedef struct {
    vec deviance, score, curvature;
} terms;

INLINE terms gaussian(vec y, vec linear)
{
    const vec r = y - linear;
    return (terms){r * r, r, splat(1)};
}

INLINE terms binomial(vec y, vec linear)
{
    /* Written for the less likely outcome, so that nothing cancels however sure the model is. */
    const vec size = absolute(linear), odds = exponential(-size), total = 1 + odds, likely = 1 / total;
    const vec share = CHOOSE(linear > 0, 1 - y, y), excess = share - odds * likely;
    vec loss = share * size + logarithm(total) + (odds - (total - 1)) * likely;
    if (any_nonzero(y * (1 - y)))
        loss += y * logarithm(y) + (1 - y) * logarithm(1 - y);
    return (terms){2 * loss, CHOOSE(linear > 0, -excess, excess), odds * likely * likely};
}

INLINE terms poisson(vec y, vec linear)
{
    const vec mean = exponential(linear);
    return (terms){2 * (y * (logarithm(y) - linear) - (y - mean)), y - mean, mean};
}

INLINE terms gamma_loss(vec y, vec linear)
{
    const vec excess = logarithm(y) - linear, ratio = exponential(excess);
    return (terms){2 * (ratio - 1 - excess), ratio - 1, ratio};
}

INLINE terms formula(const double *given, ptrdiff_t n)
{
    return (terms){load(given + n), load(given + 2 * n), load(given + 3 * n)};
}

/* A linear predictor to start from, when there are no coefficients yet. */
INLINE vec guess(int loss, const tf_working *w, ptrdiff_t i, vec y)
{
    const double mean = w->parameter;
    return loss == TF_BINOMIAL  ? logarithm((y + mean) / (2 - y - mean))
           : loss == TF_POISSON ? logarithm(y + (mean < 1 ? mean : 1))
           : loss == TF_GAMMA   ? logarithm(y)
           : loss == TF_FORMULA ? load(w->given + i)
                                : y;
}

/* |r| with its corner cut off (Huber) or rounded (quantile). */
INLINE vec blunt_size(int loss, vec r, double width)
{
    const vec ratio = r * (1 / width);
    return loss == TF_HUBER ? at_least(absolute(r), splat(width)) : width * root(1 + ratio * ratio);
}

INLINE vec robust_deviance(int loss, const tf_working *w, vec r)
{
    const vec clipped = within(r, w->parameter);
    return loss == TF_HUBER ? clipped * (2 * r - clipped)
                            : blunt_size(loss, r, w->parameter) + (2 * w->quantile - 1) * r;
}

/* Both robust scores are linear in r / blunt_size(r), whose own slope all but vanishes away from
 * the corner, so that plain Newton steps overshoot. The primal-dual remedy of Chan, Golub and Mulet
 * (1999) treats that ratio as an unknown in [-1, 1]: a row stays stiff until two steps agree on it. */
INLINE terms robust(int loss, const tf_working *w, ptrdiff_t i, vec r)
{
    const vec size = blunt_size(loss, r, w->parameter), ratio = r / size;
    const vec moved = r - load(w->previous[TF_RESIDUAL] + i);
    const vec dual = within(
        multiply_add(moved, load(w->previous[TF_DUAL_SLOPE] + i), load(w->previous[TF_DUAL] + i)), 1);
    vec slack = at_least(1 - dual * ratio, splat(1e-9));
    if (loss == TF_HUBER)
        slack = CHOOSE(size > w->parameter, slack, splat(1));
    else /* As under a log barrier, a far row stays stiff enough to hold a sparse column back. */
        slack = at_least(slack, 0.5 * w->parameter / size);
    const vec slope = slack / size;
    store(w->current[TF_RESIDUAL] + i, r);
    store(w->current[TF_DUAL] + i, ratio);
    store(w->current[TF_DUAL_SLOPE] + i, slope);
    const double unit = loss == TF_HUBER ? w->parameter : 0.5;
    const double tilt = loss == TF_HUBER ? 0 : w->quantile - 0.5;
    return (terms){robust_deviance(loss, w, r), unit * ratio + tilt, unit * slope};
}

INLINE void reweigh(int loss, const tf_working *working)
{
    const tf_working w = *working;
    for (ptrdiff_t i = 0; i < w.n_padded; i += LANES) {
        const vec y = load(w.response + i), weight = load(w.weights + i), offset = load(w.offset + i);
        const vec fitted = w.guess ? guess(loss, &w, i, y) - offset - w.level : load(w.linear + i);
        const vec linear = fitted + (offset + w.level);
        terms t = loss == TF_GAUSSIAN   ? gaussian(y, linear)
                  : loss == TF_BINOMIAL ? binomial(y, linear)
                  : loss == TF_POISSON  ? poisson(y, linear)
                  : loss == TF_GAMMA    ? gamma_loss(y, linear)
                  : loss == TF_FORMULA  ? formula(w.given + i, w.n_padded)
                                        : robust(loss, &w, i, y - w.level - offset - fitted);
        if (w.curvature > 0)
            t.curvature = splat(w.curvature);
        else if (TF_GAUSSIAN < loss && loss < TF_HUBER)
            /* A row that the model all but rules out keeps its score and a finite response. */
            t.curvature = at_least(t.curvature, 1e-9 * absolute(t.score) + 1e-250);
        const vec inverse = 1 / t.curvature, step = t.score * inverse;
        store(w.weights + i, ZERO_WHERE_ZERO(weight, weight * t.curvature));
        store(w.response + i, ZERO_WHERE_ZERO(weight, fitted + (w.level - w.shift) + step));
        store(w.scores + i, ZERO_WHERE_ZERO(weight, weight * t.score));
        store(w.tallies[TF_DEVIANCE] + i, ZERO_WHERE_ZERO(weight, t.deviance * inverse));
        store(w.tallies[TF_SQUARED_SCORE] + i, ZERO_WHERE_ZERO(weight, t.score * step));
        if (loss >= TF_HUBER) {
            const vec previous = robust_deviance(loss, &w, load(w.previous[TF_RESIDUAL] + i));
            store(w.tallies[TF_PREVIOUS_DEVIANCE] + i, ZERO_WHERE_ZERO(weight, previous * inverse));
        }
    }
}

#define LOOP(loss) static void reweigh_##loss(const tf_working *w) { reweigh(TF_##loss, w); }
LOOP(GAUSSIAN)
LOOP(BINOMIAL)
LOOP(POISSON)
LOOP(GAMMA)
LOOP(FORMULA)
LOOP(HUBER)
LOOP(QUANTILE)

const tf_glm TF_TABLE(glm) = {
    {reweigh_GAUSSIAN, reweigh_BINOMIAL, reweigh_POISSON, reweigh_GAMMA, reweigh_FORMULA,
     reweigh_HUBER, reweigh_QUANTILE},
};
