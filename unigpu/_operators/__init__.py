"""What an operator is: the built-in ones and users' own, as C++ for the kernels."""
