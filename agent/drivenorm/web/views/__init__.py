"""The dashboard's handlers, a file for each page or group of pages."""
