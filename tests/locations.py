"""Where tests find data."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]
RECORDINGS = Path(os.environ.get("JAXSWARM_REFERENCE", ROOT / "tests" / "reference"))
# Other people's files, which the project may not ship. Tests that need them skip without them.
THIRD_PARTY = ROOT.parent / "shared" / "reference"
