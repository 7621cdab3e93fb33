"""The state directories of OpenProse's Reactor: reading and checking them."""
