"""Files of any format, as batches in file order or in time order."""
