"""From the files of a program to the text that is compiled: includes, and host code."""
