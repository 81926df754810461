"""What pytest loads at every start. The plugin's work is done in `unigpu.testing`.

It lies outside the package so that it imports neither unigpu nor NumPy: that would come before a
project's conftest.py can set `OMP_NUM_THREADS` or start measuring coverage.
"""
