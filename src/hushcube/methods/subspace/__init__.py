"""The spectral basis, the filters of its eigen-images, and the restoration of weak signal."""
