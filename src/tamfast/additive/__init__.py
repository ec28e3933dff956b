"""`AdditiveModel`. The modules here are what users call, and the folders do the work.

`fitting` builds on `design`; `reporting` and `storage` build on both.
"""
