// Replaces the theme's 1.5 MB of icons as script. Its style sheet draws the same icons from a font.
