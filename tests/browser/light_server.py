"""`tests.faulty_server` without the frameworks, which the first listing of hosts would have to load."""

from bf16check.cli.main import main
from tests.faulty_server import BACKENDS

if __name__ == "__main__":
    for name in BACKENDS.keys() - {"numpy", "faulty", "cupy"}:
        del BACKENDS[name]
    main()
