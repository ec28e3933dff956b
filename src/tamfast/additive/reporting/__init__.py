"""What a `Fitted` says of itself: errors, tests, tables and pictures."""
