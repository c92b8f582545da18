"""The command line: files in, files out, and no mathematics."""
