/* Inner loops of the effects' bases. Columns have room for a multiple of TF_PAD rows. */
#include "simd.h"

/* Polynomial pieces of equal length. Piece i fills the columns from min(i, last_column) on. */
typedef struct {
    const double *table; /* [piece][power, highest first][width], in the piece's own 0..1 */
    ptrdiff_t n_pieces, n_powers, width;
    int last_column;
    double origin, per_unit, lowest, highest;
    int wraps;
} tf_pieces;

/* Functions of q, a scaled squared distance, and of its root z, for a polynomial p. */
enum { TF_GAUSS, TF_DECAY, TF_POWER, TF_LOG }; /* p(q) exp(-q), p(z) exp(-z), p(z), p(q) log q */
typedef struct {
    int profile;
    const double *polynomial; /* Highest power first. */
    ptrdiff_t n_powers, n_inputs;
} tf_radial;

enum { TF_RELU, TF_TANH, TF_COS };

/* A row moves `step` leaves on if its `input` exceeds `threshold`. */
typedef struct {
    const double *thresholds;
    const int *inputs, *steps;
    ptrdiff_t count;
} tf_cuts;

typedef struct {
    /* u *= scale. Returns the largest magnitude, or NaN if a value is not finite. */
    double (*normalize)(double *u, ptrdiff_t n, double scale);
    /* Widens range[0]..range[1] to hold x. Returns whether every value is finite. */
    int (*widen)(double *x, ptrdiff_t n, double *range);
    /* values[row][width], and each row's first column. Overwrites u. */
    void (*pieces)(const tf_pieces *, double *u, ptrdiff_t n, int offset, double *values, int *columns);
    /* cos(2 pi j turns u) for j = 1..m in the first m columns, then the sines. */
    void (*harmonics)(const double *u, ptrdiff_t n, double turns, ptrdiff_t m, double *values, ptrdiff_t ld);
    /* out = height * profile(sharpness * |u - centre|^2), for u[input][ld]. */
    void (*radial)(const tf_radial *, const double *u, ptrdiff_t n, ptrdiff_t ld, const double *centre,
                   double sharpness, double height, double *out);
    /* x = scale * activation(x + bias). */
    void (*activate)(int activation, double *x, ptrdiff_t n, double bias, double scale);
    /* Each row's leaf in one tree, counting from `first`. */
    void (*leaves)(const tf_cuts *, const double *u, ptrdiff_t n, ptrdiff_t ld, int first, int *out);
} tf_basis;
TF_TOPIC(basis)
