"""Ridge at many penalties from one decomposition."""
