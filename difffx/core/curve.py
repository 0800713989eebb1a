"""A module that was pickled whole by 0.1.0 names this path."""

from difffx.language.curve import Curve as Curve
