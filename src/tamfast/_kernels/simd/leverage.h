/* Each row's |C z|^2, with the product C z kept in registers. */
#include "simd.h"

typedef struct {
    /* Adds to `out` the forms of a dense block. Row i of `root`, which is (rank, n_dense), is zero
     * past column i + reach. `zeros` is a row of them. */
    void (*add_forms)(const tf_block *, const double *root, ptrdiff_t rank, ptrdiff_t reach,
                      const double *zeros, const tf_lookahead *, double *out);
} tf_leverage;
TF_TOPIC(leverage)
