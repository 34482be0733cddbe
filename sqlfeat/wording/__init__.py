"""Features in words: their sentences, and their names. Both follow a feature's meaning, not its joins' order."""
