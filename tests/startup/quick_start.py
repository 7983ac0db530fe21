"""Makes the Python processes of a test run start quickly, above all their `import ml_dtypes`.

ml_dtypes 0.7 registers some 40,000 promoters with NumPy's ufuncs, and NumPy compares each with the earlier ones to
refuse a duplicate. That takes about two seconds, in each of several hundred processes. Here they are appended without
that search. The ufuncs end up with the same tables, as `test_startup.py` shows.

It relies on the layout of a NumPy struct, so it is no part of the product, and does nothing with another NumPy. The
test of the wheel runs a server without it.
"""

import atexit
import gc
import sys
from importlib.machinery import ExtensionFileLoader, PathFinder

KNOWN_NUMPY = "2.4."
_ADD_PROMOTER_SLOT = 44  # In PyUFunc_API, from numpy/__ufunc_api.h.
_LOOPS_OFFSET = 224  # Of PyUFuncObject._loops on 64 bits, from numpy/ufuncobject.h.


def loops_of(ufunc):
    """Gives the ufunc's own list of (dtypes, loop or promoter)."""
    import ctypes  # Here, since some processes never load ml_dtypes.

    return ctypes.py_object.from_address(id(ufunc) + _LOOPS_OFFSET).value


class _QuickLoader(ExtensionFileLoader):
    def create_module(self, spec):
        import ctypes

        import numpy as np

        if not (np.__version__.startswith(KNOWN_NUMPY) and ctypes.sizeof(ctypes.c_void_p) == 8):
            return super().create_module(spec)

        table_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
        table = table_of(("PyCapsule_GetPointer", ctypes.pythonapi))(np._core._multiarray_umath._UFUNC_API, None)
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object, ctypes.py_object)

        @signature
        def add_promoter(ufunc, dtypes, promoter):
            loops_of(ufunc).append((dtypes, promoter))
            return 0

        original = table[_ADD_PROMOTER_SLOT]
        table[_ADD_PROMOTER_SLOT] = ctypes.cast(add_promoter, ctypes.c_void_p)
        try:
            return super().create_module(spec)
        finally:
            table[_ADD_PROMOTER_SLOT] = original


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "ml_dtypes._ml_dtypes_ext":
            return None
        spec = PathFinder.find_spec(name, path)
        if spec:
            spec.loader = _QuickLoader(name, spec.origin)
        return spec


def install():
    sys.meta_path.insert(0, _Finder)
    # A short-lived process spends a quarter of its time in the cycle collector, among objects that imports made.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
