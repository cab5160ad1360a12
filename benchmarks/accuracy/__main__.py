import sys

from benchmarks.accuracy.reproduce import main
from jat_pipeline.errors import InputError

try:
    main()
except InputError as error:
    sys.exit(str(error))
