"""Rich display in notebooks, which `views` provides from above."""

import importlib


class Displayable:
    def _repr_html_(self) -> str:
        # Looked up on use, so that the lower layers never load `views`.
        return str(importlib.import_module("workbench.views.display").html(self))
