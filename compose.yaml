# The proxy with Redis and a Chroma server. Only the proxy's port is published, and only on this machine.
services:
  proxy:
    build: .
    ports: ["127.0.0.1:8787:8787"]
    environment:
      CONTEXT_MODE_REDIS_URL: redis://redis:6379/0
      CONTEXT_MODE_CHROMA_URL: http://chroma:8000
      CONTEXT_MODE_POLICIES: /policies
      CONTEXT_MODE_LOG_FORMAT: json
      # Taken from your shell, where set.
      CONTEXT_MODE_UPSTREAM:
      CONTEXT_MODE_ADMIN_KEY:
    volumes: ["./policies:/policies:ro", "proxy:/data"]
    depends_on: [redis, chroma]
    # Long enough for open streams to finish.
    stop_grace_period: 10m
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]
    restart: unless-stopped

  chroma:
    image: chromadb/chroma:1.5.9
    volumes: ["chroma:/data"]
    restart: unless-stopped

volumes:
  proxy:
  redis:
  chroma:
