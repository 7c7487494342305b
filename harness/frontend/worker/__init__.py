"""The only code that imports torch. It runs in the builder process."""

import gc

# Collecting while torch loads is a tenth of the builder's start. `server.prepare` resumes it.
gc.disable()
