from warpenvs.cli import main

raise SystemExit(main())
