"""`HashMap`, `remap` and `renumber`."""
