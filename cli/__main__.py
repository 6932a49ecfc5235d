"""`python -m fractile.cli` is the `fractile` command."""

from .main import main

raise SystemExit(main())
