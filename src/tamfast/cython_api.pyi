# This module has only C-level functions, which cython_api.pxd declares.
