# A file of its own, since a GPU reservation makes compose fail on a host that has none.
# With the `fleet` profile the server hides the cards from itself, and only the worker uses them.
services:
  bf16check:
    environment:
      BF16CHECK_BACKENDS: cupy,cudnn
    deploy: &cards
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
  worker:
    deploy: *cards
