"""The rules, with no I/O: the world and how an entry changes it, operators, folds, the gate, the skip and CEL."""
