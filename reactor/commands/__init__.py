"""The work behind the commands that neither serve nor only read: init, doctor, compile, test, prune and others."""
