"""Views of a study. They read its history and never change it."""
