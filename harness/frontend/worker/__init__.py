"""The PyTorch worker: a child process, and the only code that imports torch."""

import gc

# Garbage collection during `import torch` is a tenth of start-up. `server.prepare` re-enables it.
gc.disable()
