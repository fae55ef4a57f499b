"""Tables on an NVIDIA GPU, through CuPy. Importing this package's modules imports CuPy."""
