"""What a caller can do. The command line, the server and the Python API are shells over these."""
