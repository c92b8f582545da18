"""The methods, each written once. They see centres and statistics, never X or the backend."""
