"""The HTTP face of the engine: the OpenAI routes, access, health, the admin API and the inspector."""
