from importlib.util import find_spec

# These modules build their cases with PyTorch as they are imported, and the base install has none.
collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]
