"""What a cluster has and this host lacks: other fabrics, other launchers, and several hosts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (It lets h5py read zstd.)
import numpy as np
import pytest
from processes import finish_all, whole

SOURCES = Path(__file__).resolve().parent


@pytest.fixture(scope="session")
def other_fabric(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fabric")
    headers = subprocess.check_output(["pkg-config", "--cflags", "libfabric"], text=True).split()
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *headers]
    source = SOURCES / "other_fabric.c"
    subprocess.run(["cc", *flags, source, "-ldl", "-o", folder / "other_fabric.so"], check=True)
    return folder / "other_fabric.so"


@pytest.mark.parametrize("provider", ["cxi", "efa", "opx", "verbs;ofi_rxm"])
def test_a_run_keeps_the_rules_of_each_provider(cluster, other_fabric, monkeypatch, provider):
    for name, value in {
        "JITSTAGER_LIBFABRIC": other_fabric,
        "OTHER_PROVIDER": provider,
        "SLINGSHOT_DEVICES": "cxi0,lo",
        "SLINGSHOT_SVC_IDS": "3,7",
        "SLINGSHOT_VNIS": "11,99",
    }.items():
        monkeypatch.setenv(name, str(value))
    # The filter leaves the buffers sparse, and so little memory makes the tap offer spill files.
    tight = ("--tap-memory", "1MiB", "--when-full", "spill", "--schedule", "bandwidth=100kB")
    kept = ("-e", "id < 20", "--when-late", "wait", "--placement", "tap", "--max-delay", 0.2)
    stagers = cluster.stage("--provider", provider, "--transport", "fabric", *kept, *tight)
    assert json.loads(cluster.run("status", "out", "--json"))["provider"] == provider
    monkeypatch.setenv("SLINGSHOT_VNIS", "12,99")
    tap = cluster.tap(steps=6, records=400000)
    finish_all([tap])
    assert stagers.finish() == 0, stagers.log()
    assert cluster.steps() == whole(range(6)), tap.log()


def test_a_site_that_hides_tcp_gets_its_own_provider(cluster, monkeypatch):
    monkeypatch.setenv("FI_PROVIDER", "sockets")
    cluster.run("run", "-o", "out", "--transport", "fabric", "--", cluster.simulation, "steps=2")
    assert cluster.steps() == whole(range(2))


def test_completions_out_of_order_do_not_silence_a_run(cluster, monkeypatch):
    # Packets above this size go by another protocol, and small ones overtake them.
    monkeypatch.setenv("FI_OFI_RXM_BUFFER_SIZE", "1024")
    Path("long.c").write_text("FILTER bool all(record r) { return true; }\n" + "// filler\n" * 5000)
    options = ("--provider", "tcp;ofi_rxm", "--transport", "fabric", "-f", "long.c")
    said = cluster.run("run", "-o", "out", *options, "--", cluster.simulation, "steps=40")
    assert "spilled" not in said
    assert cluster.steps() == whole(range(40))


LAUNCHER = """#!/bin/sh
if [ "$1" = --version ]; then echo '{version}'; exit; fi
echo "$@" > line
echo "$SLURM_JOB_ID" > job
exit 9
"""


@pytest.mark.parametrize(
    "name, version, flags",
    [
        ("mpirun", "mpirun (Open MPI) 5.0.8", "--oversubscribe --bind-to none -np 3"),
        ("mpiexec", "HYDRA build details:", "-launcher fork -n 3"),
        ("srun", "slurm 22.05.8", "--overlap --nodes=1 --nodelist=node7 --ntasks=3"),
        ("aprun", "aprun (ALPS) 6.6", "-n 3"),
    ],
)
def test_each_launcher_gets_only_its_own_flags(cluster, monkeypatch, name, version, flags):
    monkeypatch.setenv("SLURM_JOB_ID", "5")
    monkeypatch.setenv("SLURMD_NODENAME", "node7")
    Path(name).write_text(LAUNCHER.format(version=version))
    Path(name).chmod(0o755)
    options = ("--stagers", 3, "--launcher", f"./{name} --own=1")
    cluster.run("run", "-o", "out", *options, "--", "true", status=1)
    assert Path("line").read_text().startswith(f"--own=1 {flags} /")
    assert Path("job").read_text().strip() == ("5" if name in ("srun", "aprun") else "")


def on_own_host(*command):
    """Gives each rank of an MPI job a host name of its own."""
    name = "import socket, sys; socket.sethostname(sys.argv[1])"  # hostname(1) insists on root.
    rank = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"
    script = f'"{sys.executable}" -c "{name}" "host{rank}" && exec "$@"'
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    # Ranks in different user namespaces may not read each other's memory.
    apart = ["MPIR_CVAR_CH4_CMA_ENABLE=0", "OMPI_MCA_btl_vader_single_copy_mechanism=none"]
    apart += ["OMPI_MCA_smsc=^cma"]
    return ["env", *apart, "unshare", *user, "--uts", "sh", "-c", script, "sh", *command]


def test_stagers_on_several_hosts_refuse_loopback_and_list_the_interfaces(cluster):
    stagers = cluster.start(*cluster.job(2), *on_own_host(cluster.command, "stage", "-o", "out"))
    assert stagers.finish() == 2
    assert "run on 2 hosts" in stagers.log() and "lo (127.0.0.1)" in stagers.log()


def test_a_stager_in_a_job_of_several_nodes_warns_of_loopback(cluster, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "4")
    cluster.stage().wait_for("taps on the job's other nodes cannot reach")


def hosts_of_each_page():
    writers = {}
    for line in Path("writes").read_text().splitlines():
        host, name, offset, size = line.split()
        for page in range(int(offset) // 4096, (int(offset) + int(size) - 1) // 4096 + 1):
            writers.setdefault((name, page), set()).add(host)
    return {frozenset(hosts) for hosts in writers.values()}


@pytest.mark.parametrize("options", ["--schedule=drain", "--schedule=in-order", "--layout=packed"])
def test_stagers_on_several_hosts_store_the_same_rows_and_write_no_shared_page(cluster, options):
    stage = (cluster.command, "stage", "-o", "out", "--interface", "lo", options)
    stagers = cluster.start(*cluster.job(3), *on_own_host("env", "LOG_WRITES=writes", *stage))
    finish_all(cluster.taps(3, steps=2, records=60000))
    assert stagers.finish() == 0, stagers.log()
    cluster.run("verify", "out")
    assert cluster.steps() == whole(range(2), records=60000)
    assert hosts_of_each_page() == {frozenset([f"host{rank}"]) for rank in range(3)}


@pytest.mark.parametrize("compression", ["deflate", "zstd"])
def test_each_stager_writes_its_own_compressed_chunks(cluster, compression):
    stage = (cluster.command, "stage", "-o", "out", "--interface", "lo", "--compress", compression)
    stagers = cluster.start(*cluster.job(3), *on_own_host("env", "LOG_WRITES=writes", *stage))
    program = (
        "import sys, numpy, jitstager\n"
        "with jitstager.Tap('atoms', rank=int(sys.argv[1]), ranks=3) as tap:\n"
        "    tap.put(0, {'x': numpy.random.default_rng(int(sys.argv[1])).random(100_000)})"
    )
    taps = [
        cluster.start("env", "JITSTAGER_OUT=out", sys.executable, "-c", program, rank)
        for rank in range(3)
    ]
    finish_all(taps)
    assert stagers.finish() == 0, stagers.log()
    cluster.run("verify", "out")
    expected = np.concatenate([np.random.default_rng(rank).random(100_000) for rank in range(3)])
    with h5py.File("out/atoms_000000.h5") as file:
        assert np.array_equal(file["data/0/particles/atoms/position/x"], expected)
    assert hosts_of_each_page() == {frozenset([f"host{rank}"]) for rank in range(3)}


def test_workers_on_several_hosts_write_no_shared_page_of_a_pack(cluster):
    cluster.run("run", "-o", "in", "--", cluster.simulation, "steps=60", "records=3000")
    apply = (cluster.command, "apply", "in", "-o", "out", "--layout=packed")
    workers = cluster.start(*cluster.job(3), *on_own_host("env", "LOG_WRITES=writes", *apply))
    assert workers.finish() == 0, workers.log()
    cluster.run("verify", "out")
    assert cluster.steps() == whole(range(60), records=3000)
    assert {len(hosts) for hosts in hosts_of_each_page()} == {1}
