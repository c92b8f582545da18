"""Where the rows live, and what algorithms may ask of them. Owns blocks, threads, weights and scaling."""
