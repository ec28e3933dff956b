# Only compiled code calls this module; see coordinate.pxd.
