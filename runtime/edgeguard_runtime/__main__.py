import sys

from edgeguard_runtime.commands.parser import main

sys.exit(main())
