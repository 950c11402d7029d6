"""The dashboard: one self-contained page. Python says what it shows, and `web/` lays it out."""
