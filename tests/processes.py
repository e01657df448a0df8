"""Starts stagers, launchers and stand-in simulations as a user would, and makes them fail."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

PATIENCE = int(
    os.environ.get("JITSTAGER_TEST_PATIENCE", "120")
)  # Only a test that fails waits this long.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.005)
    return value


def state_of(pid):
    """The fields of /proc/PID/stat that follow the name; none if the process has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def expected_rows(timestep, seed=0, records=20):
    """What simulation.c makes, as (id, x)."""
    return [(1000000 * seed + i, (i + timestep) % 20) for i in range(records)]


class Process(subprocess.Popen):
    def __init__(self, command, log, environment):
        self.path = Path(log).resolve()
        self.known = {}
        with self.path.open("w") as file:
            super().__init__(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | environment,
                start_new_session=True,
            )

    def log(self):
        return self.path.read_text(errors="replace")

    def wait_for(self, text, count=1):
        wait_until(lambda: self.poll() is not None or self.log().count(text) >= count)
        assert self.log().count(text) >= count, self.log()

    def finish(self):
        self.family()
        return self.wait(PATIENCE)

    def family(self):
        """The ids of this process and its descendants, which are remembered for `end`."""
        states = {int(pid): state_of(pid) for pid in os.listdir("/proc") if pid.isdigit()}
        found = [self.pid] if self.poll() is None else []
        for parent in found:
            found += [pid for pid, state in states.items() if state and int(state[1]) == parent]
        self.known |= {pid: states[pid][19] for pid in found if states.get(pid)}
        return found

    def find(self, program, rank=None):
        """The ids in its family that run the program, parents first."""
        found = []
        for pid in self.family():
            with contextlib.suppress(OSError):
                variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                own = {f"{name}={rank}".encode() for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK")}
                has_rank = rank is None or not own.isdisjoint(variables)
                if Path(os.readlink(f"/proc/{pid}/exe")).name == program and has_rank:
                    found.append(pid)
        return found

    def end(self):
        """Kills its family. A process is known by its start time too, as ids are used again."""
        self.family()

        def living():
            states = {pid: state_of(pid) for pid in self.known}
            return [
                pid
                for pid, state in states.items()
                if state and state[19] == self.known[pid] and (state[0] != "Z" or state[17] != "1")
            ]

        for pid in living():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait()
        wait_until(lambda: not living())


class Cluster:
    """The processes of one test, whose run is `out` in the working directory."""

    def __init__(self, command, programs):
        self.command = command
        self.simulation = programs / "simulation"
        self.preload = {"LD_PRELOAD": str(programs / "fault.so")}
        self.processes = []

    def start(self, *command, **environment):
        log = f"log{len(self.processes)}"
        self.processes.append(Process(command, log, self.preload | environment))
        return self.processes[-1]

    def launch(self, *arguments):
        return self.start(self.command, *arguments)

    def run(self, *arguments, status=0):
        """Returns all that the command has printed."""
        process = self.launch(*arguments)
        assert process.finish() == status, process.log()
        return process.log()

    @staticmethod
    def job(ranks):
        """Starts an MPI job. The fixture's environment lets it have more ranks than cores."""
        return ["mpiexec", "-n", str(ranks)]

    def stage(self, *options, stagers=1):
        def contact():
            with contextlib.suppress(OSError):
                return Path("out/.live/contact").read_bytes()

        stale = contact()
        process = self.start(
            *(self.job(stagers) if stagers > 1 else []),
            self.command,
            "stage",
            "-o",
            "out",
            *options,
        )
        wait_until(lambda: contact() not in (None, stale) or process.poll() is not None)
        assert process.poll() is None, process.log()
        return process

    def tap(self, shell="", **arguments):
        """One rank. `shell` is run first, in the shell that becomes it."""
        words = [f"{name}={value}" for name, value in arguments.items()]
        command = ["sh", "-c", f'{shell}\nexec "$@"', "sh", self.simulation, *words]
        return self.start(*command, JITSTAGER_OUT=str(Path("out").resolve()))

    def taps(self, ranks, **arguments):
        return [self.tap(rank=rank, ranks=ranks, **arguments) for rank in range(ranks)]

    @staticmethod
    def inject(program, rank, function, action):
        """As fault.c describes."""
        Path("fault.new").write_text(f"{program} {rank} {function} {action}")
        Path("fault.new").rename("fault")

    def listing(self):
        return json.loads(self.run("ls", "out", "--json"))

    def steps(self, *options):
        """The stored steps in order, each as its timestep and its rows of (id, x)."""
        steps = {}
        for line in self.run("export", "out", "--to", "csv", *options).splitlines()[1:]:
            step, timestep, *row = map(int, line.split(","))
            steps.setdefault((step, timestep), []).append(tuple(row))
        return [(timestep, rows) for (_, timestep), rows in steps.items()]

    def end(self):
        for process in self.processes:
            process.end()


def whole(timesteps, **simulation):
    """What `Cluster.steps` gives for these timesteps of one simulation, if nothing filters them."""
    return [(timestep, expected_rows(timestep, **simulation)) for timestep in timesteps]


def finish_all(taps):
    for tap in taps:
        assert tap.finish() == 0 and "error: " not in tap.log(), tap.log()


def wait_for_all(taps, text):
    for tap in taps:
        tap.wait_for(text)
