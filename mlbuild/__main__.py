import sys

from mlbuild.cli.main import main

sys.exit(main())
