"""Labels to codes, and codes to groups of rows, in linear time."""
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

from .columns cimport address


cdef struct Slot:
    uint64_t digest
    ptrdiff_t code  # One more than the code, so that zero is an empty slot.


cdef inline uint64_t digest_of(const uint8_t* key, ptrdiff_t size) noexcept nogil:
    """One-to-one for keys of up to eight bytes, so that those need no comparison."""
    cdef uint64_t word, digest = 0
    cdef ptrdiff_t i, at = 0
    while at + 8 <= size:
        memcpy(&word, key + at, 8)
        digest = (digest ^ word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL
        at += 8
    if at < size:
        word = 0
        for i in range(at, size):
            word = word << 8 | key[i]
        digest = (digest ^ word) * 0x9E3779B97F4A7C15ULL
    return digest


cdef inline ptrdiff_t encode_from(
    ptrdiff_t row, const uint8_t[:, :] keys, ptrdiff_t size, Slot* slots, int bits,
    int32_t* codes, ptrdiff_t* firsts, ptrdiff_t* n_codes,
) noexcept nogil:
    """Encodes rows until the table is a quarter full, and returns the next row."""
    cdef const uint8_t* first_key = &keys[0, 0]
    cdef const uint8_t* key
    cdef ptrdiff_t n_rows = keys.shape[0], stride = keys.strides[0]
    cdef uint64_t digest, at, last = (<uint64_t>1 << bits) - 1
    while row < n_rows:
        key = first_key + row * stride
        digest = digest_of(key, size)
        at = digest >> (64 - bits)
        while slots[at].code and (slots[at].digest != digest or (
                size > 8 and memcmp(key, first_key + firsts[slots[at].code - 1] * stride, size))):
            at = (at + 1) & last
        if not slots[at].code:
            if <uint64_t>n_codes[0] > last // 4:
                break
            firsts[n_codes[0]] = row
            n_codes[0] += 1
            slots[at] = Slot(digest, n_codes[0])
        codes[row] = <int32_t>(slots[at].code - 1)
        row += 1
    return row


def encode(const uint8_t[:, :] keys):
    """Numbers distinct rows of bytes as they appear. Returns codes, and each one's first row."""
    cdef ptrdiff_t row = 0, n_codes = 0, size = keys.shape[1], code
    cdef int bits = 7
    cdef uint64_t digest, at
    codes, firsts = np.empty(keys.shape[0], np.int32), np.empty(0, np.intp)
    cdef int32_t* out = <int32_t*>address(codes)
    cdef ptrdiff_t* first_rows
    cdef Slot* slots
    while row < keys.shape[0]:
        bits += 2
        table = np.zeros(sizeof(Slot) << bits, np.uint8)
        firsts = np.concatenate([firsts[:n_codes], np.empty((1 << bits) // 4 - n_codes, np.intp)])
        slots, first_rows = <Slot*>address(table), <ptrdiff_t*>address(firsts)
        with nogil:
            for code in range(n_codes):
                digest = digest_of(&keys[first_rows[code], 0], size)
                at = digest >> (64 - bits)
                while slots[at].code:
                    at = (at + 1) & ((<uint64_t>1 << bits) - 1)
                slots[at] = Slot(digest, code + 1)
            # The constant lets the compiler drop the loops over a key's bytes.
            if size == 8:
                row = encode_from(row, keys, 8, slots, bits, out, first_rows, &n_codes)
            else:
                row = encode_from(row, keys, size, slots, bits, out, first_rows, &n_codes)
    return codes, firsts[:n_codes]


def encode_objects(list labels):
    """As `encode`, for equal objects. Returns codes, and each one's first object."""
    codes = np.empty(len(labels), np.int32)
    cdef int32_t* out = <int32_t*>address(codes)
    cdef dict seen = {}
    cdef ptrdiff_t i
    for i in range(len(labels)):
        code = seen.get(labels[i])
        if code is None:
            code = seen[labels[i]] = len(seen)
        out[i] = code
    return codes, list(seen)


def recode(int32_t[::1] codes, const int32_t[::1] table):
    """codes = table[codes], in place."""
    cdef ptrdiff_t i
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = table[codes[i]]


def sort_rows(const int32_t[::1] codes, ptrdiff_t n_groups):
    """Returns (bounds, order): group g is the rows order[bounds[g]:bounds[g + 1]], ascending.

    Rows of negative code are left out. `order` is None if it would change nothing.
    """
    bounds = np.zeros(n_groups + 2, np.intp)
    cdef ptrdiff_t* counts = <ptrdiff_t*>address(bounds)
    cdef ptrdiff_t i, previous = 0
    cdef bint in_order = True
    with nogil:
        for i in range(codes.shape[0]):
            in_order &= codes[i] >= previous
            previous = codes[i]
            if previous >= 0:
                counts[previous + 2] += 1
        for i in range(n_groups):
            counts[i + 2] += counts[i + 1]
    if in_order:
        return bounds[1:], None
    order = np.empty(counts[n_groups + 1], np.intp)
    cdef ptrdiff_t* rows = <ptrdiff_t*>address(order)
    with nogil:
        for i in range(codes.shape[0]):
            if codes[i] >= 0:
                rows[counts[codes[i] + 1]] = i
                counts[codes[i] + 1] += 1
    return bounds[:n_groups + 1], order
