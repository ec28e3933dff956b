/* The loops of stochastic descent over one row's dense columns. */
#ifndef TAMFAST_SGD_H
#define TAMFAST_SGD_H

#include "simd.h"

/* One value per column, each array padded with zeros to a multiple of TF_PAD. */
typedef struct {
    ptrdiff_t n;
    double *centre, *gain; /* A row x moves the coefficients along gain * (x - centre). */
    double *coef;
    double *withheld; /* What the L1 penalty has taken from coef so far. */
    double *sum;      /* Of the iterates, weighted. */
    double *direction;
} tf_iterate;

typedef struct {
    double product, squared_norm;
} tf_measures;

typedef struct {
    /* With z = row - centre: sets direction = gain * z, returns z'v and z'direction, and fetches
     * the row at `ahead` into the cache. */
    tf_measures (*measure)(const tf_iterate *, const double *centre, const char *row, int is_float32,
                           const double *v, const char *ahead);
    /* out += multiple * direction. */
    void (*add)(const tf_iterate *, double multiple, double *out);
    /* Shrinks coef by the share l2 * gain, adds multiple * along, withholds up to l1_total * gain,
     * and adds weight * coef to the sum. */
    void (*update)(const tf_iterate *, double multiple, const double *along, double l2,
                   double l1_total, double weight);
    /* Adds each dense column's sums of the powers 1, 2 and 4 to its row of `sums`. */
    void (*add_powers)(const tf_block *, double *sums, ptrdiff_t ld);
} tf_sgd;
TF_TOPIC(sgd)

#endif
