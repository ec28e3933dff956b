"""The row source of an additive model: terms evaluated from raw columns, block by block.

A term is the row-wise Kronecker product of one or more bases, the last varying fastest.
"""
from cpython.object cimport PyObject
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free

from .basis cimport BANDED, DENSE, SCATTERED, Basis, Callback, Job, loops_at
from .columns cimport Matrix, address, allocate, read_column
from .cursor cimport Cursor, reserve_entries
from .simd cimport RUN, Block
from .source cimport Rows

# Where a term goes in a block, in the order of the block's columns.
cdef enum Place:
    AS_ENTRIES, AS_RUNS, AS_COLUMNS

cdef enum:
    MOST_MARGINS = 16


cdef struct Term:
    PyObject* bases[MOST_MARGINS]
    ptrdiff_t n_bases, first_input
    ptrdiff_t width, offset
    ptrdiff_t slot  # Its first entry in a row, first run or first dense column.
    Place place


cdef struct Lookup:
    const double* levels  # The level of each code, or NULL for a numeric input.
    ptrdiff_t problem_stride


cdef struct Program:
    Term* terms
    Lookup* lookups
    ptrdiff_t n_terms, n_entries, most_inputs
    Matrix inputs
    const double* centres  # (problems, inputs)
    const double* scales
    bint saw_nonfinite


def place_of(list bases):
    """A term's sort key: `TermRows` takes its terms in this order."""
    cdef Basis basis, last = bases[len(bases) - 1]
    for basis in bases:
        if basis.form != DENSE:
            return <int>(AS_RUNS if last.form != SCATTERED and last.width % RUN == 0
                         else AS_ENTRIES)
    return <int>AS_COLUMNS


cdef class TermRows(Rows):
    """Each basis in `terms` reads the next of `inputs`, as (x - centre) * scale for its problem.

    An input with an array in `lookups`, (1 or problems, codes), holds codes, read as their levels.
    A value that is not finite reads as zero and sets `saw_nonfinite`.
    """
    cdef Program program

    def __init__(self, list terms, list inputs, list lookups, centres, scales, ptrdiff_t n_rows,
                 targets=None, weights=None, groups=None):
        cdef Program* program = &self.program
        cdef ptrdiff_t i, n_inputs = 0
        self.hold(&program.inputs, inputs, False)
        self.owners += [terms, lookups, centres, scales]
        program.terms = <Term*>allocate(len(terms) * sizeof(Term))
        program.lookups = <Lookup*>allocate(len(inputs) * sizeof(Lookup))
        for bases in terms:
            n_inputs = self.add_term(bases, n_inputs)
        self.source.n_rows, self.source.n_problems = n_rows, 1
        self.source.fill, self.source.context = fill_terms, program
        self.source.has_entries = program.n_entries > 0
        self.attach(targets, weights, groups, False)
        shape = (self.source.n_problems, n_inputs)
        if not (len(inputs) == len(lookups) == n_inputs and centres.shape == scales.shape == shape):
            raise ValueError("the terms do not match their inputs")
        program.centres, program.scales = <double*>address(centres), <double*>address(scales)
        for i, levels in enumerate(lookups):
            program.lookups[i].levels = <double*>address(levels)
            if levels is not None:
                program.lookups[i].problem_stride = levels.shape[1] if len(levels) > 1 else 0
        self.n_stored = program.n_entries + RUN * self.source.n_runs

    cdef ptrdiff_t add_term(self, list bases, ptrdiff_t first_input) except -1:
        """Returns the next term's first input."""
        cdef Program* program = &self.program
        cdef Term* term = program.terms + program.n_terms
        cdef Basis basis
        cdef ptrdiff_t scratch = 0
        if not 0 < len(bases) <= MOST_MARGINS:
            raise ValueError(f"a term has 1 to {MOST_MARGINS} margins, not {len(bases)}")
        term.n_bases, term.first_input, term.place = 0, first_input, place_of(bases)
        if program.n_terms and term.place < (term - 1).place:
            raise ValueError("the terms are not sorted by `place_of`")
        width = n_columns = 1
        for basis in bases:
            term.bases[term.n_bases] = <PyObject*>basis
            term.n_bases += 1
            width, n_columns = width * basis.width, n_columns * basis.n_columns
            first_input += basis.n_inputs
            program.most_inputs = max(program.most_inputs, basis.n_inputs)
            self.source.fill_cost += basis.cost
            self.source.calls_python |= isinstance(basis, Callback)
            scratch += 4 * basis.width
        term.width, term.offset = width, self.source.n_columns
        if term.place == AS_ENTRIES:
            term.slot = program.n_entries
            program.n_entries += term.width
        elif term.place == AS_RUNS:
            term.slot = self.source.n_runs
            self.source.n_runs += term.width // RUN
        else:
            term.slot = term.offset - self.source.n_sparse
        self.source.n_columns = self.source.n_columns + n_columns
        if term.place != AS_COLUMNS:
            self.source.n_sparse = self.source.n_columns
        # Inputs, a product's values and columns, then each margin's output and its extrapolation.
        self.source.scratch_columns = max(self.source.scratch_columns,
                                          2 * program.most_inputs + 3 + scratch)
        program.n_terms += 1
        return first_input

    def __dealloc__(self):
        free(self.program.terms)
        free(self.program.lookups)
        free(self.program.inputs.columns)

    @property
    def saw_nonfinite(self):
        return self.program.saw_nonfinite


cdef bint read_input(Cursor* cursor, const Job* job, ptrdiff_t at, double* u) noexcept nogil:
    """Returns whether any value lies outside [-1, 1]."""
    cdef Program* program = <Program*>cursor.source.context
    cdef ptrdiff_t i, problem = cursor.span.problem, cell = problem * program.inputs.n_columns + at
    cdef const double* levels = program.lookups[at].levels
    read_column(cursor.simd, program.inputs.columns + at, &cursor.span,
                program.centres[cell] if levels == NULL else 0, u)
    if levels != NULL:
        levels += problem * program.lookups[at].problem_stride
        for i in range(job.n_rows):
            u[i] = levels[<int>u[i]]
        return False
    cdef double largest = job.loops.normalize(u, job.n_rows, program.scales[cell])
    if largest != largest:
        for i in range(job.n_rows):
            if not fabs(u[i]) < INFINITY:
                u[i] = 0
        program.saw_nonfinite = True
    return not largest <= 1 + 1e-12


cdef int fill_terms(Cursor* cursor, const double* shift) except -1 nogil:
    cdef const Program* program = <const Program*>cursor.source.context
    cdef Block* block = &cursor.block
    cdef ptrdiff_t i, j
    cdef double* column
    if program.n_entries:
        reserve_entries(cursor, block.n_rows * program.n_entries)
        for i in range(block.n_rows + 1):
            block.entry_bounds[i] = i * program.n_entries
    for i in range(program.n_terms):
        fill_term(cursor, program, program.terms + i)
    for j in range(block.n_sparse, cursor.source.n_columns):
        column = block.dense + (j - block.n_sparse) * block.ld
        cursor.simd.copy(<const char*>column, False, block.n_rows, shift[j], column)
    return 0


cdef int fill_term(Cursor* cursor, const Program* program, const Term* term) except -1 nogil:
    cdef Block* block = &cursor.block
    cdef Job[MOST_MARGINS] jobs
    cdef Job* job
    cdef ptrdiff_t b, j, width, ld = block.ld, at = term.first_input
    cdef double* space = cursor.scratch + (program.most_inputs + 2) * ld
    cdef bint outside
    # Most terms are one basis whose output is already in the block's own form.
    cdef bint direct = term.n_bases == 1 and (
        term.place == AS_COLUMNS or (term.place == AS_RUNS and term.width == RUN))
    for b in range(term.n_bases):
        job, width = &jobs[b], (<Basis>term.bases[b]).width
        job[0] = Job(loops_at(cursor.simd.level), block.n_rows, ld, cursor.scratch, space,
                     <int*>(space + width * ld), 0)
        space += 2 * width * ld
        if direct and term.place == AS_COLUMNS:
            job.values = block.dense + term.slot * ld
        elif direct:
            job.values = block.run_value + term.slot * ld * RUN
            job.columns, job.offset = block.run_column + term.slot * ld, <int>term.offset
        outside = False
        for j in range((<Basis>term.bases[b]).n_inputs):
            outside |= read_input(cursor, job, at, job.u + j * ld)
            at += 1
        if outside:
            (<Basis>term.bases[b]).extrapolate(job, space)
        else:
            (<Basis>term.bases[b]).evaluate(job)
    if not direct:
        multiply_out(block, program, term, jobs, cursor.scratch + program.most_inputs * ld)
    return 0


cdef struct Entry:
    # In row i: values[i * stride], in the column columns[i] + step of n_columns.
    const double* values
    const int* columns  # NULL for zeros.
    ptrdiff_t stride, next_value
    int step, n_columns


cdef inline Entry entry_of(PyObject* basis, const Job* job, ptrdiff_t k) noexcept nogil:
    cdef int n_columns = <int>(<Basis>basis).n_columns
    if (<Basis>basis).form == BANDED:
        return Entry(job.values + k, job.columns, (<Basis>basis).width, 1, <int>k, n_columns)
    if (<Basis>basis).form == SCATTERED:
        return Entry(job.values + k * job.ld, job.columns + k * job.ld, 1, job.ld, 0, n_columns)
    return Entry(job.values + k * job.ld, NULL, 1, job.ld, <int>k, n_columns)


cdef inline int column_of(const Entry* entry, ptrdiff_t i) noexcept nogil:
    return entry.step + (entry.columns[i] if entry.columns != NULL else 0)


cdef void multiply_out(const Block* block, const Program* program, const Term* term,
                       const Job* jobs, double* scratch) noexcept nogil:
    """Writes the product of the margins into the block."""
    cdef ptrdiff_t i, b, k, lead, rest, slot, n = block.n_rows, ld = block.ld
    cdef ptrdiff_t last = term.n_bases - 1, last_width = (<Basis>term.bases[last]).width
    cdef double* values = scratch
    cdef int* columns = <int*>(scratch + ld)
    cdef Entry entry
    for lead in range(term.width // last_width):
        for i in range(n):
            values[i], columns[i] = 1, 0
        rest = term.width // last_width
        for b in range(last):
            rest //= (<Basis>term.bases[b]).width
            entry = entry_of(term.bases[b], jobs + b, lead // rest % (<Basis>term.bases[b]).width)
            for i in range(n):
                values[i] *= entry.values[i * entry.stride]
                columns[i] = columns[i] * entry.n_columns + column_of(&entry, i)
        slot, k = lead * last_width, 0
        while k < last_width:
            entry = entry_of(term.bases[last], jobs + last, k)
            if term.place == AS_RUNS:
                write(n, RUN, values, columns, entry, <int>term.offset, 1,
                      block.run_value + (term.slot + (slot + k) // RUN) * ld * RUN,
                      block.run_column + (term.slot + (slot + k) // RUN) * ld)
            elif term.place == AS_ENTRIES:
                write(n, 1, values, columns, entry, <int>term.offset, program.n_entries,
                      block.entry_value + term.slot + slot + k,
                      block.entry_column + term.slot + slot + k)
            else:
                for i in range(n):
                    block.dense[(term.slot + slot + k) * ld + i] = values[i] * entry.values[i]
            k += RUN if term.place == AS_RUNS else 1


cdef inline void write(ptrdiff_t n, ptrdiff_t count, const double* values, const int* columns,
                       Entry entry, int offset, ptrdiff_t stride, double* out_values,
                       int* out_columns) noexcept nogil:
    """The leading margins' product times `count` adjacent entries of the last margin."""
    cdef ptrdiff_t i, k
    cdef double lead
    for i in range(n):
        out_columns[i * stride] = offset + columns[i] * entry.n_columns + column_of(&entry, i)
        lead = values[i]
        for k in range(count):
            out_values[i * stride * count + k] = (
                lead * entry.values[i * entry.stride + k * entry.next_value])
