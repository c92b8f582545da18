"""The centre-based methods, on the Array API: their models, loops, starts and stopping rules."""
