"""What methods and scores may ask of the rows, wherever those live."""
