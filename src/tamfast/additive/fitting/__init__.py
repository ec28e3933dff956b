"""From the design's rows to sums, and from sums to a `Fitted`."""
