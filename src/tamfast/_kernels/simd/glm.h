/* From a block's linear predictor to the weighted least squares problem of one Newton step. */
#ifndef TAMFAST_GLM_H
#define TAMFAST_GLM_H

#include "simd.h"

/* The terms of TF_FORMULA are worked out by the caller. */
enum { TF_GAUSSIAN, TF_BINOMIAL, TF_POISSON, TF_GAMMA, TF_FORMULA, TF_HUBER, TF_QUANTILE, TF_N_LOSSES };
/* What a robust loss keeps of a row between steps. */
enum { TF_RESIDUAL, TF_DUAL, TF_DUAL_SLOPE, TF_N_MEMORIES };
/* Sums that a pass takes along with the cross-products. The last is for robust losses only. */
enum { TF_DEVIANCE, TF_SQUARED_SCORE, TF_PREVIOUS_DEVIANCE, TF_N_TALLIES };

typedef struct {
    ptrdiff_t n_padded;
    /* The linear predictor is linear + level + offset, unless `guess` asks for one made from y. */
    const double *linear, *offset;
    double level;
    int guess;
    /* y's mean for a guess, Huber's threshold, or the width of the quantile loss's rounded corner. */
    double parameter;
    double quantile;
    /* For TF_FORMULA, n_padded each of linear predictors, deviances, scores and curvatures. */
    const double *given;
    /* If positive, it replaces every row's own curvature. */
    double curvature;
    /* In: y and the user's weights. Out: the working response less `shift`, and working weights. */
    double *response, *weights;
    double shift;
    /* Out: each row's score times the user's weight. */
    double *scores;
    /* Each row's term over its curvature, so that the weighted column sums to the tally. */
    double *tallies[TF_N_TALLIES];
    const double *previous[TF_N_MEMORIES];
    double *current[TF_N_MEMORIES];
} tf_working;

typedef struct {
    void (*reweigh[TF_N_LOSSES])(const tf_working *);
} tf_glm;
TF_TOPIC(glm)

#endif
