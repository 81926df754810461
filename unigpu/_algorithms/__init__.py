"""Copy, apply, reduce, scan and scatter: their checks, their plans and their kernels.

The planners here and the headers in `kernels` share these words:

- run: evenly spaced elements that one loop can walk
- pack: neighbouring elements that a thread moves in one access. They are its `lanes`
- box: a tile with a side along each axis, which a block works on in shared memory
- image: one operand's part of a box, as it lies in shared memory
- row: one run of an image
- line: the elements of a box along the axis that is folded
- level: one of the `depth` threads that share a line
- group: the boxes whose lines continue each other, and so give the same results
- split: the part of a group, or of a folded axis, that one block takes
"""
