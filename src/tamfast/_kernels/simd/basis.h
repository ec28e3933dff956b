/* Inner loops of the effects' bases. Columns have room for a multiple of TF_PAD rows. */
#include "simd.h"

/* Polynomial pieces of equal length. Piece i fills the columns from i on. */
typedef struct {
    const double *table; /* [piece][power, highest first][width], in the piece's own 0..1 */
    ptrdiff_t n_pieces, n_powers, width;
    double origin, per_unit, lowest, highest;
    int wraps;
} tf_pieces;

typedef struct {
    /* u *= scale. Returns the largest magnitude, or NaN if a value is not finite. */
    double (*normalize)(double *u, ptrdiff_t n, double scale);
    /* Widens range[0]..range[1] to hold x. Returns whether every value is finite. */
    int (*widen)(double *x, ptrdiff_t n, double *range);
    /* values[row][width], and each row's first column. Overwrites u. */
    void (*pieces)(const tf_pieces *, double *u, ptrdiff_t n, int offset, double *values, int *columns);
    /* cos(2 pi j turns u) for j = 1..m in the first m columns, then the sines. */
    void (*harmonics)(const double *u, ptrdiff_t n, double turns, ptrdiff_t m, double *values, ptrdiff_t ld);
} tf_basis;
TF_TOPIC(basis)
