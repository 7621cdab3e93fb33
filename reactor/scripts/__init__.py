"""ProseScript, whole: its syntax, its compile stage and its body."""
