/* Compiled once per instruction set, with TF_LEVEL and TF_LEVEL_<name> defined. */
#include "vector.h"

#include "factor.h"
#include "pack.h"
#include "products.h"
#include "scatter.h"
#include "syrk.h"

#define QUOTE(level) #level
#define NAME(level) QUOTE(level)

const tf_kernels TF_TABLE(kernels) = {
    .name = NAME(TF_LEVEL),
    .level = TF_JOIN(TF_, TF_LEVEL),
    .syrk_width = SYRK_WIDTH,
    .transpose = transpose,
    .copy = copy,
    .multiply_rows = multiply_rows,
    .add_columns = add_columns,
    .add_finite = add_finite,
    .weigh = weigh,
    .syrk = syrk,
#if HAS_SINGLE
    .round_to_singles = round_to_singles,
    .syrk_singles = syrk_singles,
#endif
    .factor = factor,
    .scatter = scatter,
    .multiply = multiply,
    .correlate = correlate,
    .dot = dot,
    .multiply_exactly = multiply_exactly,
    .correlate_exactly = correlate_exactly,
};
