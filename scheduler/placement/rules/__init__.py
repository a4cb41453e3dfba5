"""One file for each rule, under its stock plugin name."""
