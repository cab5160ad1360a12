import sys

from jat_pipeline.cli import main

sys.exit(main())
