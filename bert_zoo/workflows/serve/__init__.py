"""`serve`: an export behind TF Serving's REST API, with a page to try it."""
