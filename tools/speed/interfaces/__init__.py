"""Every kind of model through the command, Python and the export, each beside its fastest peer."""
