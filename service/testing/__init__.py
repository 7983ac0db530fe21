"""Checks of a kernel against its own PyTorch reference, and audits of whole models. This needs PyTorch."""

from .asserting import assert_correct
from .auditing.auditor import audit
from .auditing.references import register_reference
from .auditing.report import AuditReport
from .checking import check_kernel

__all__ = ["AuditReport", "assert_correct", "audit", "check_kernel", "register_reference"]
