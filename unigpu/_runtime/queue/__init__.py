"""Queued work: timelines, streams, graphs, and the errors that a wait raises."""
