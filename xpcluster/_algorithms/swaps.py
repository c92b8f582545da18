from .seeding import kmeans_plus_plus as best_start
