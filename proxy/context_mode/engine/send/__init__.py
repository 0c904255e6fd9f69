"""Gets a body to a model and its answer back, in `sender`. `lookups` answers the recall tool on the way."""
