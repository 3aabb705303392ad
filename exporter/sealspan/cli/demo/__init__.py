"""`sealspan demo`: an agent's release, played against a real receiver and a real HTTP server."""
