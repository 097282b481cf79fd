"""Write api.md from the docstrings of the public names.

python docs/write_api.py
"""

import inspect
import re
from pathlib import Path

import softwood

PAGE = Path(__file__).with_name("api.md")


def entry(title: str, item: object) -> str:
    if isinstance(item, property):
        call = ""
    else:
        signature = inspect.signature(item)
        bare = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        call = re.sub(
            r"<function (\w+) at \w+>", r"\1", f"{item.__name__}{inspect.Signature(bare)}\n\n"
        )
    return f"{title}\n\n```text\n{call}{inspect.getdoc(item)}\n```\n"


def own_members(kind: type) -> dict[str, object]:
    """The documented methods and properties that softwood defines, by name."""
    members = {}
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isroutine(function) and str(
            getattr(function, "__module__", "")
        ).startswith("softwood")
        if is_ours and not name.startswith("_") and member.__doc__:
            members[name] = member
    return members


def page() -> str:
    parts = [
        "# API reference\n\nWritten from the docstrings by `python docs/write_api.py`.\n",
        ", ".join(f"[`{name}`](#{name.lower()})" for name in softwood.__all__) + "\n",
    ]
    for name in softwood.__all__:
        item = getattr(softwood, name)
        parts.append(entry(f"## {name}", item))
        if inspect.isclass(item):
            parts += [entry(f"### {name}.{key}", value) for key, value in own_members(item).items()]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
