"""One sweep over one block of rows. `portable` defines each pass; `cpu` fuses the hot ones."""
