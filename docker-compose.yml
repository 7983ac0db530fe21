# Starts on any host. For the cards: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  bf16check:
    build: &build
      context: .
      args:
        CUDA_EXTRA: "${CUDA_EXTRA:-cuda}"
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    # A profile cannot set a variable of another service. So this looks for the `fleet` profile's Redis, which leaves
    # its URL in a volume. After a reboot, Redis may be the later one to start.
    entrypoint: &join_the_fleet
      - sh
      - -c
      - |
        for _ in 1 2 3 4 5 6 7 8 9 10; do
          [ -s /fleet/broker ] || break
          if getent hosts redis. >/dev/null; then
            export BF16CHECK_BROKER="$${BF16CHECK_BROKER:-$$(cat /fleet/broker)}"
            # The cards are the worker's. Two processes on one would fight over its memory.
            if [ "$$1" = serve ]; then export CUDA_VISIBLE_DEVICES=; fi
            break
          fi
          [ "$$1" = serve ] || break
          sleep 1
        done
        exec bf16check "$$@"
      - bf16check
    command: [serve, --host, 0.0.0.0]
    depends_on:
      redis:
        condition: service_healthy
        required: false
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
      - fleet:/fleet:ro

  # Its password is that in BF16CHECK_BROKER, or else a random one that it keeps.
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
        url="$${BF16CHECK_BROKER:-$$(cat /data/broker 2>/dev/null)}"
        url="$${url:-redis://:$$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')@redis}"
        password=$$(echo "$$url" | sed -nE 's|^redis://:([A-Za-z0-9_-]+)@redis(:6379)?(/0)?$$|\1|p')
        if [ -z "$$password" ]; then
          echo 'Unset BF16CHECK_BROKER, or write redis://:PASSWORD@redis with letters and digits as the password.' >&2
          exit 2
        fi
        echo "$$url" >/data/broker.new && mv /data/broker.new /data/broker || exit 3
        exec redis-server --save '' --requirepass "$$password"
    healthcheck:
      test: redis-cli ping 2>&1 | grep -q NOAUTH
      interval: 2s
    volumes:
      - fleet:/data

  worker:
    profiles: [fleet]
    build: *build
    init: true
    restart: unless-stopped
    entrypoint: *join_the_fleet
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
      - fleet:/fleet:ro

volumes:
  data:
  worker-data:
  fleet:
