"""Two local processes fit one mixture, each holding only its own rows.

On a cluster, run `share` once on each host, with the first host's address.
"""

import socket
import subprocess
import sys

import jax
import numpy as np

import vgmm_numpyro as vg

SIZES = [30_000, 10_000]


def share(address, process):
    jax.distributed.initialize(address, len(SIZES), process, coordinator_bind_address=address)
    rng = np.random.default_rng(process)
    centres = np.array([[0, 0], [8, 0], [0, 8]])[process:]  # Only process 0 has the first cluster.
    x = rng.choice(centres, SIZES[process]) + rng.normal(size=(SIZES[process], 2))
    fit = vg.fit(x, distributed=True)
    if process == 0:
        print(fit)


if len(sys.argv) > 1:
    share(sys.argv[1], int(sys.argv[2]))
else:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    runs = [subprocess.Popen([sys.executable, __file__, address, str(index)]) for index in (0, 1)]
    sys.exit(any([run.wait() for run in runs]))  # noqa: C419
