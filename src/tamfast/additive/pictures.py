"""Plots of an additive model."""

from .base import ModelBase


class Pictures(ModelBase):
    pass
