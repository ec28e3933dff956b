"""Model files."""

from .base import ModelBase


class Saving(ModelBase):
    pass
