"""retreval info"""

from __future__ import annotations

import click


@click.command()
def command() -> None:
    """List and check backends, devices and kernels.

    Each one that is there scores a tiny input with a known answer. The status is 1 if one fails.
    """
    from .diagnostics import check_engines, checks_table

    checks = check_engines()
    click.echo(checks_table(checks).text())
    click.get_current_context().exit(int(any(check.status == "FAILED" for check in checks)))
