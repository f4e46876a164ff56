import json
from typing import Any

import click

from mwr.cli.options import show, table_or_json


def _as_text(found: dict[str, Any]) -> str:
    lines = [f"mwr-deploy {found['mwr-deploy']}, Python {found['python']}"]
    for name, value in found.get("bundle", {}).items():
        if name not in ("provenance", "probabilities_of") and value:
            lines.append(f"{name.replace('_', ' ')}: {json.dumps(value)}")
        elif name == "terms":
            lines.append("terms: its maker states none")
    for row in found["backends"]:
        verdict = "works" if row["works"] else "does not work"
        lines.append(f"{row['backend']} on {row['device']} {verdict}: {row['detail']}")
    return "\n".join(lines)


@click.command("info")
@click.argument("bundle", required=False)
@table_or_json
def command(bundle: str | None, kind: str) -> None:
    """Say what a bundle holds, and which backends work here."""
    from mwr.runtime import info

    show(info(bundle), kind, _as_text)
