"""How a build is told: on the terminal, as JSON, as a page, and to CI."""
