"""Every pass in Array API code. These are the definitions, and they run on any backend."""
