"""A pickled `Binary` of the first release looks for this class here."""

from unigpu._compiler.catalog.probes import Label as Label
