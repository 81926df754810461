"""`cupy.cuda`: the device, its streams and its memory."""
