"""Fitting an additive model chunk by chunk, and updating it."""

from .base import ModelBase


class Streaming(ModelBase):
    pass
