"""Findings and errors in the banner, each with a button for its first remedy."""

import logging
from collections.abc import Sequence

from qtquant.errors import QtquantError, RecipeError
from qtquant.findings import Finding, Remedy
from qtquant.gui.banner import Banner, Offer
from qtquant.recipe import Recipe
from qtquant.workspace.document import Document

_log = logging.getLogger(__name__)


class Notices:
    def __init__(self, banner: Banner, document: Document) -> None:
        self._banner = banner
        self._document = document

    def show(self, findings: Sequence[Finding]) -> None:
        if findings:
            self._banner.tell("\n".join(finding.text for finding in findings), offer=self._offer(findings))

    def fail(self, error: QtquantError, offer: Offer | None = None) -> None:
        _log.error("%s\n%s", error, error.details)
        self._banner.tell(str(error), error=True, details=error.details, offer=offer or self._offer([error.finding]))

    def clear_error(self) -> None:
        if self._banner.is_error:
            self._banner.hide()

    def _offer(self, findings: Sequence[Finding]) -> Offer | None:
        remedies = [remedy for finding in findings for remedy in finding.remedies]
        return Offer(remedies[0].title, lambda: self.apply(remedies[0])) if remedies else None

    def apply(self, remedy: Remedy, recipe: Recipe | None = None) -> bool:
        """Sets that recipe, or else the document's, with the remedy made. Returns whether it could be."""
        try:
            self._document.set_recipe((recipe or self._document.recipe).with_remedy(remedy))
        except RecipeError as error:
            self.fail(error)
            return False
        return True
