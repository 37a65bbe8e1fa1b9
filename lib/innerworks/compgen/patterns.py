"""The generalisation patterns: structures that no training sentence has.

In training a prepositional phrase (PP) modifies only direct objects. A pattern puts one elsewhere. Its name
is a kind of sentence in the grammar, and the first part of its splits' names.
"""

HELD_OUT = {"pp_iobj": "iobj", "pp_subj": "subj"}
"""The position in which each pattern has a PP. The wrong rule misreads it there, and the pattern's own
concepts erase it there."""
