"""Each row's quadratic form |C z|^2, where z is the row less a shift and C its problem's root."""
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memset

from . cimport _blas
from .columns cimport address, allocate
from .cursor cimport (Cursor, Source, advance, close_cursor, look_ahead, open_cursor, problem_start,
                      read_block, seek)
from .simd cimport RUN, Block, Lookahead
from .source cimport Rows


cdef extern from "leverage.h" nogil:
    ctypedef struct Loops "tf_leverage":
        void (*add_forms)(const Block*, const double*, ptrdiff_t, ptrdiff_t, const double*,
                          const Lookahead*, double*) noexcept nogil

    const Loops* tf_leverage_at(int level)

cdef enum:
    # Blocks are whole tiles of rows, and as many as stay in the second-level cache.
    TILE_ROWS = 24
    MOST_TILES = 8
    BLOCK_VALUES = 90_000
    # Rows of the root in one BLAS product. A triangular root costs less the smaller this is.
    SMALLEST_PANEL = 16
    # A wider block would be too short to repay reading the root, and BLAS takes over.
    WIDEST_IN_CACHE = 3750

# Below this share of its diagonal terms, z'C'Cz has cancelled and is taken from C instead.
cdef double CANCELLED = 1e-6


cdef ptrdiff_t form_block_rows(const Source* source) noexcept nogil:
    cdef ptrdiff_t width = source.width - source.n_sparse, n_tiles = MOST_TILES
    if width <= WIDEST_IN_CACHE:
        n_tiles = min(n_tiles, BLOCK_VALUES // (TILE_ROWS * width))
    return TILE_ROWS * n_tiles


cdef ptrdiff_t reach_of(const double* root, ptrdiff_t rank, ptrdiff_t width) noexcept nogil:
    """How far past the diagonal the non-zeros go."""
    cdef ptrdiff_t i, j, reach = 0
    for i in range(rank):
        for j in range(width - 1, i + reach, -1):
            if root[i * width + j] != 0:
                reach = j - i
                break
    return reach


cdef void dense_forms(Cursor* cursor, const double* root, ptrdiff_t rank, ptrdiff_t reach,
                      ptrdiff_t panel, double* products, double* out) noexcept nogil:
    cdef const Block* block = &cursor.block
    cdef ptrdiff_t i, j, count, depth, first = 0, width = block.n_dense, n = block.n_padded
    memset(out, 0, n * sizeof(double))
    if width <= min(cursor.simd.syrk_width, WIDEST_IN_CACHE):
        look_ahead(cursor)
        tf_leverage_at(cursor.simd.level).add_forms(block, root, rank, reach, cursor.zeros,
                                                    &cursor.next, out)
        return
    while first < rank:
        count = min(panel, rank - first)
        # The last panel reads every column, so that a NaN in any of them shows.
        depth = width if first + count == rank else min(first + count + reach, width)
        _blas.gemm(False, False, count, n, depth, 1, root + first * width, width, block.dense,
                   block.ld, 0, products, n)
        for j in range(count):
            for i in range(n):
                out[i] += products[j * n + i] * products[j * n + i]
        first += count


cdef ptrdiff_t gather_row(const Block* block, ptrdiff_t i, ptrdiff_t* columns,
                          double* values) noexcept nogil:
    """Lists a row's stored values, and returns how many there are."""
    cdef ptrdiff_t at, j, count = 0
    if block.entry_bounds != NULL:
        for at in range(block.entry_bounds[i], block.entry_bounds[i + 1]):
            columns[count], values[count] = block.entry_column[at], block.entry_value[at]
            count += 1
    for at in range(block.n_runs):
        at = at * block.ld + i
        for j in range(RUN):
            columns[count], values[count] = block.run_column[at] + j, block.run_value[at * RUN + j]
            count += 1
    for j in range(block.n_dense):
        columns[count], values[count] = block.n_sparse + j, block.dense[j * block.ld + i]
        count += 1
    return count


cdef inline double sparse_dot(const double* dense, const ptrdiff_t* columns, const double* values,
                              ptrdiff_t count) noexcept nogil:
    cdef ptrdiff_t k
    cdef double even = 0, odd = dense[columns[count - 1]] * values[count - 1] if count & 1 else 0
    for k in range(0, count - 1, 2):
        even += dense[columns[k]] * values[k]
        odd += dense[columns[k + 1]] * values[k + 1]
    return even + odd


cdef void sparse_forms(const Block* block, const double* root, const double* square,
                       ptrdiff_t rank, ptrdiff_t* columns, double* values,
                       double* out) noexcept nogil:
    """By way of `square` = C'C, so that a row costs its non-zeros squared whatever the width."""
    cdef ptrdiff_t i, k, count, width = block.n_sparse + block.n_dense
    cdef double diagonal, mixed, product
    cdef const double* line
    for i in range(block.n_rows):
        count = gather_row(block, i, columns, values)
        diagonal = mixed = 0
        for k in range(count):
            line = square + columns[k] * width
            diagonal += values[k] * line[columns[k]] * values[k]
            mixed += values[k] * sparse_dot(line, columns, values, k)
        out[i] = diagonal + 2 * mixed
        if not out[i] > CANCELLED * diagonal:
            out[i] = 0
            for k in range(rank):
                product = sparse_dot(root + k * width, columns, values, count)
                out[i] += product * product


cdef void apply_probe(Cursor* cursor, const double* probe, double* forms) noexcept nogil:
    cdef ptrdiff_t i
    cdef double* products = cursor.work + cursor.block.ld
    cursor.simd.multiply(&cursor.block, probe, products)
    for i in range(cursor.block.n_rows):
        if not fabs(products[i]) <= 1:
            forms[i] += INFINITY  # A NaN stays.


def quadratic_forms(Rows rows, ptrdiff_t start, ptrdiff_t stop, shifts, roots, squares, probes,
                    out):
    """Writes the forms of these positions to `out`, one value per row.

    `roots` is (problems, rank, width). `squares` holds each C'C if `rows` has sparse columns.
    A form is infinite where one of `probes`, None or (problems, q, width), gives more than 1.
    """
    cdef const Source* source = &rows.source
    cdef const double* shift = <double*>address(shifts)
    cdef const double* root = <double*>address(roots)
    cdef const double* square = <double*>address(squares)
    cdef const double* probe = <double*>address(probes)
    cdef double* result = <double*>address(out)
    cdef ptrdiff_t n_probes = 0 if probes is None else probes.shape[1]
    cdef ptrdiff_t i, p, first, rank = roots.shape[1], width = source.width
    cdef ptrdiff_t panel = max(SMALLEST_PANEL, width // 64 * 8)
    cdef ptrdiff_t measured = -1, reach = 0
    cdef ptrdiff_t most_values = width + RUN * source.n_runs
    cdef Cursor cursor
    cdef double* work = NULL
    with nogil:
        try:
            open_cursor(&cursor, source, form_block_rows(source))
            work = <double*>allocate(
                sizeof(double) * max(panel * cursor.block_rows, 2 * most_values))
            seek(&cursor, start, stop)
            while advance(&cursor):
                p, first = cursor.span.problem, cursor.position - cursor.span.count
                read_block(&cursor, shift + p * width)
                if source.n_sparse:
                    sparse_forms(&cursor.block, root + p * rank * width, square + p * width * width,
                                 rank, <ptrdiff_t*>(work + most_values), work, cursor.work)
                else:
                    if p != measured:
                        measured, reach = p, reach_of(root + p * rank * width, rank, width)
                    dense_forms(&cursor, root + p * rank * width, rank, reach, panel, work,
                                cursor.work)
                for i in range(p * n_probes, (p + 1) * n_probes):
                    apply_probe(&cursor, probe + i * width, cursor.work)
                for i in range(cursor.span.count):
                    result[cursor.span.index[i] if cursor.span.index != NULL
                           else first + i] = cursor.work[i]
        finally:
            close_cursor(&cursor)
            free(work)


def spread_over_rows(Rows rows, const double[:] values, out):
    """Writes each problem's value to its rows of `out`."""
    cdef const Source* source = &rows.source
    cdef double* result = <double*>address(out)
    cdef ptrdiff_t problem, at
    with nogil:
        for problem in range(source.n_problems):
            for at in range(problem_start(source, problem), problem_start(source, problem + 1)):
                result[source.order[at] if source.order != NULL else at] = values[problem]
