"""Arrays: their views, and the copies and fills between them."""
