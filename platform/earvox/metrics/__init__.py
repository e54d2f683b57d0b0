"""Measures, computed from saved traces."""
