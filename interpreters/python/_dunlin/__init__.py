"""The interpreter's entry. componentize-py imports it once, and saves the memory as it is then."""

import gc
import importlib
import sys

from wit_world import exports

from . import library, patches, script

# Importing these costs a run nothing. Each one makes every run copy a little more memory.
PRELOADED = """
    argparse base64 collections contextlib csv dataclasses datetime decimal functools glob gzip
    hashlib json math pathlib random re shutil statistics string tempfile textwrap typing
    urllib.parse urllib.request _strptime encodings.ascii encodings.idna encodings.latin_1
""".split()


class Run(exports.Run):
    def run(self):
        script.main(sys.argv[1:])


library.install(patches.BY_MODULE)
for name in PRELOADED:
    importlib.import_module(name)
gc.collect()
# Collections in a run then skip everything that was loaded here.
gc.freeze()
