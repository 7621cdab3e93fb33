"""Why a truth is as it is, and why it has not changed."""
