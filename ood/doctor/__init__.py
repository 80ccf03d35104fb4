"""``ood doctor`` checks in under a minute whether a long run will work on this machine."""

from ood.doctor.report import doctor

__all__ = ["doctor"]
