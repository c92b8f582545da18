"""The "auto" start."""

from .seeding import kmeans_plus_plus

best_start = kmeans_plus_plus
