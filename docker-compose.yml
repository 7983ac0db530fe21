# Starts on any host. For the cards: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  bf16check:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    environment:
      # Safe only while the port is published on loopback. Before widening it, set a token.
      BF16CHECK_ALLOW_ANONYMOUS: "true"
      BF16CHECK_TOKEN: "${BF16CHECK_TOKEN:-}"
      BF16CHECK_READ_TOKEN: "${BF16CHECK_READ_TOKEN:-}"
      BF16CHECK_BROKER: "${BF16CHECK_BROKER:-}"
      # A container's own name changes whenever it is made anew, and a run resumes only on the host that began it.
      BF16CHECK_NAME: "${BF16CHECK_NAME:-server}"
    volumes:
      - data:/data

  # A profile cannot set a variable of another service, so BF16CHECK_BROKER is yours to set. Redis takes its password.
  redis:
    profiles: [fleet]
    image: redis:8.2-alpine
    user: redis
    restart: unless-stopped
    environment:
      BF16CHECK_BROKER: "${BF16CHECK_BROKER:-}"
    command:
      - sh
      - -c
      - |
        password=$$(printenv BF16CHECK_BROKER | sed -nE 's|^redis://:([A-Za-z0-9_-]+)@redis(:6379)?(/0)?$$|\1|p')
        if [ -z "$$password" ]; then
          echo 'Set BF16CHECK_BROKER to redis://:PASSWORD@redis, with letters and digits as the password.' >&2
          exit 2
        fi
        exec redis-server --save '' --requirepass "$$password"
    healthcheck:
      test: redis-cli ping 2>&1 | grep -q NOAUTH
      interval: 2s

  worker:
    profiles: [fleet]
    build: .
    init: true
    restart: unless-stopped
    command: [worker, --name, worker]
    environment:
      BF16CHECK_BROKER: "${BF16CHECK_BROKER:-}"
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      disable: true # The image's asks the HTTP service.
    volumes:
      - worker-data:/data

volumes:
  data:
  worker-data:
