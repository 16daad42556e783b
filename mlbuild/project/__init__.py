"""A project: its manifest, its plugins, and the planning of its builds."""
