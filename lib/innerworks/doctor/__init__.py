"""`innerworks doctor`: does this machine run the studies, and how fast? It needs no network or project."""

from innerworks.doctor.examination import run_doctor

__all__ = ["run_doctor"]
