"""Which instruction set the inner loops use."""

cdef const Kernels* active = tf_supported(0)


cdef const Kernels* kernels() noexcept nogil:
    return active


def simd_levels():
    """The instruction sets that this CPU can run, best first."""
    names = []
    while tf_supported(len(names)) != NULL:
        names.append(tf_supported(len(names)).name.decode())
    return names


def get_simd_level():
    """The instruction set in use."""
    return active.name.decode()


def set_simd_level(level):
    """Use one of ``simd_levels()`` from now on, in the whole process."""
    global active
    levels = simd_levels()
    if level not in levels:
        raise ValueError(f"this CPU runs the SIMD levels {levels}, not {level!r}")
    active = tf_supported(levels.index(level))
