"""What `treehold doctor` says."""

from starlette.responses import Response

from treehold._ui.visit import Visit


def page(visit: Visit) -> Response:
    """Show the page, which then asks for the findings. Checking a large store takes a while."""
    return visit.html("health.html")


def findings(visit: Visit) -> Response:
    """Run every check."""
    return visit.html("findings.html", findings=visit.project.check_health())
