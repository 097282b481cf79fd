"""A Griffe extension that keeps the true default of a parameter that lists its choices.

Griffe takes the first of ``{"a", "b"}`` for the default, whatever the docstring says after it.
"""

import re

import griffe

CHOICES = re.compile(r"^(\w+ : )\{(.+?)\}", re.MULTILINE)


class Choices(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = CHOICES.sub(r"\1one of \2", obj.docstring.value)
