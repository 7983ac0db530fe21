"""Made-up results, as a caller would post them."""

ODD_NAME = 'test_k.py::test[<script>document.title="ran"</script>, `a`|b/../?#é] / graph'


def result(check, status="passed", **fields):
    grade = {"passed": "single", "failed": "wrong"}.get(status)
    return {"check": check, "op": "graph", "status": status, "grade": grade} | fields
