"""The report. `audit`, `history` and `comparison` ask SQL; the other modules turn the answers into HTML."""
