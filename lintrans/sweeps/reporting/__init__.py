"""The one report, its drawing and its folder; and the sections that a comparison gives it."""
