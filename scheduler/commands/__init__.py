"""Each command's work and its JSON document. Nothing here parses arguments or prints."""
