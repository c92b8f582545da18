"""From what users pass to checked arrays and parameters, with errors that name the cause."""
