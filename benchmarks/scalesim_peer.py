"""Time SCALE-Sim on one product: `python scalesim_peer.py M N K` prints a line of JSON.

It runs in SCALE-Sim's own environment, so it imports nothing of tilemac. SCALE-Sim gets its
fastest settings: no trace files, and a memory that never stalls. Its imports are not timed.
"""

import configparser
import csv
import json
import sys
import tempfile
import time
from pathlib import Path

from scalesim.scale_sim import scalesim

#: The `default` preset's array and memories.
SETTINGS = {
    "general": {"run_name": "peer"},
    "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
    "architecture_presets": {
        "ArrayHeight": 16,
        "ArrayWidth": 16,
        "Dataflow": "ws",
        "IfmapSramSzkB": 128,
        "FilterSramSzkB": 120,
        "OfmapSramSzkB": 64,
        "IfmapOffset": 0,
        "FilterOffset": 10_000_000,
        "OfmapOffset": 20_000_000,
        "ReadRequestBuffer": 32,
        "WriteRequestBuffer": 32,
    },
    "layout": {
        "IfmapCustomLayout": False,
        "IfmapSRAMBankBandwidth": 10,
        "IfmapSRAMBankNum": 10,
        "IfmapSRAMBankPort": 2,
        "FilterCustomLayout": False,
        "FilterSRAMBankBandwidth": 10,
        "FilterSRAMBankNum": 10,
        "FilterSRAMBankPort": 2,
    },
    "sparsity": {"SparsitySupport": False},
}


def run(m: int, n: int, k: int, folder: Path) -> dict[str, float]:
    """SCALE-Sim's count of cycles, and the processor time that it took to count them."""
    settings = configparser.ConfigParser()
    settings.read_dict(SETTINGS)
    with (folder / "array.cfg").open("w") as file:
        settings.write(file)
    (folder / "topology.csv").write_text(f"Layer, M, N, K,\nproduct, {m}, {n}, {k},\n")
    (folder / "layout.csv").write_text("Layer,\n")
    simulator = scalesim(
        save_disk_space=True,
        verbose=False,
        config=str(folder / "array.cfg"),
        topology=str(folder / "topology.csv"),
        layout=str(folder / "layout.csv"),
        input_type_gemm=True,
    )
    start = time.process_time()
    simulator.run_scale(top_path=str(folder))
    seconds = time.process_time() - start
    with (folder / "peer" / "COMPUTE_REPORT.csv").open() as file:
        (report,) = csv.DictReader(file, skipinitialspace=True)
    return {"cycles": int(report["Total Cycles"]), "seconds": seconds}


if __name__ == "__main__":
    m, n, k = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(run(m, n, k, Path(folder))))
