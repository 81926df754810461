"""What a program defines: its kernels and variables, with their names and types."""
