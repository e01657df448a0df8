"""Taps real LAMMPS binaries by every route, and compares with what each does without us."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from conftest import needs_debians_lammps
from dumps import read_run
from processes import wait_until

BUILDS = Path(os.environ.get("JITSTAGER_LAMMPS_BUILDS", "absent"))
HEADERS = BUILDS / "lammps-wheel"
EXAMPLES = Path("/usr/share/lammps/examples")


@dataclass
class Route:
    lmp: Path
    ranks: int
    options: tuple
    announcement: str

    @property
    def job(self):
        mpirun = [self.lmp.with_name("mpirun"), "--oversubscribe", "-np", self.ranks]
        return mpirun if self.ranks > 1 else []


DEBIAN = Path("/usr/bin/lmp")
SERIAL = BUILDS / "lammps-serial/bin/lmp"
OPEN_MPI = BUILDS / "lammps-openmpi/bin/lmp"
ROUTES = {
    "linked": Route(DEBIAN, 2, (), ""),
    "debian-dump": Route(DEBIAN, 2, ("--lmp", DEBIAN), "built with -DPKG_PLUGIN=on"),
    "serial-dump": Route(SERIAL, 1, ("--lmp", SERIAL), "'lammps==2025.7.22.*'"),
    "serial-plugin": Route(SERIAL, 1, ("--lmp", SERIAL, "--headers", HEADERS), "through a plugin"),
    "mpi-dump": Route(OPEN_MPI, 2, ("--lmp", OPEN_MPI), "through its binary dump"),
    "mpi-plugin": Route(OPEN_MPI, 2, ("--lmp", OPEN_MPI, "--headers", HEADERS), "through a plugin"),
}


def on(*names):
    routes = [
        pytest.param(name, marks=needs_debians_lammps if ROUTES[name].lmp == DEBIAN else ())
        for name in names
    ]
    return pytest.mark.parametrize("lammps", routes, indirect=True)


EACH_KIND = ("linked", "debian-dump", "serial-dump", "serial-plugin")

CRYSTAL = """
atom_modify map array
lattice fcc 0.8442
region box prism 0 4 0 4 0 4 1 0.5 -1
create_box 2 box
create_atoms 1 box
set type 1 type/fraction 2 0.4 7
mass * 1
pair_style lj/cut 2.5
pair_coeff * * 1 1
velocity all create 3 4711 loop geom
fix move all nve
thermo 10
thermo_modify format float %.17g
"""


def read_frames(path):
    """A text dump's frames, each as its timestep and its columns."""
    frames = []
    for text in Path(path).read_text().split("ITEM: TIMESTEP\n")[1:]:
        lines = text.splitlines()
        names = lines[7].split()[2:]
        rows = np.array([line.split() for line in lines[8:]]).reshape(-1, len(names))
        frames.append((int(lines[0]), dict(zip(names, rows.T, strict=True))))
    return frames


def expect_frames(frames, stream="atoms", count=None):
    steps = read_run("out", stream)
    assert [step["summary"]["timestep"] for step in steps] == [timestep for timestep, _ in frames]
    assert frames and count in (None, len(frames))
    for step, (_, frame) in zip(steps, frames, strict=True):
        ours, theirs = np.argsort(step.get("id", [])), np.argsort(frame["id"].astype(int))
        assert len(ours) == len(theirs)
        for name, values in frame.items() if len(ours) else ():
            expected = values[theirs].astype(bytes if name == "element" else float)
            np.testing.assert_array_equal(step[name][ours], expected, err_msg=name)


def thermo(log):
    return re.findall(r"^ *\d+(?: +-?\d\S*){4,} *$", Path(log).read_text(), re.M)


class Lammps:
    def __init__(self, cluster, route):
        self.cluster, self.route = cluster, route

    def plain(self, *arguments):
        words = [*self.route.job, self.route.lmp, "-in", "in.test", "-log", "plain.log", *arguments]
        process = self.cluster.start(*words)
        assert process.finish() == 0, process.log()

    def words(self, *options, arguments=()):
        ours = ("lammps", *self.route.options, "--taps", self.route.ranks, "-o", "out", *options)
        return (*ours, "--", "-in", "in.test", "-log", "tapped.log", *arguments)

    def tapped(self, *options, arguments=(), status=0):
        said = self.cluster.run(*self.words(*options, arguments=arguments), status=status)
        assert "spilled" not in said
        return said


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """One cache for all tests, so that each plugin is built once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def lammps(request, cluster, plugins, monkeypatch):
    route = ROUTES[request.param]
    if not route.lmp.exists():
        pytest.skip("`./dev test` installs this LAMMPS, if micromamba is on PATH")
    monkeypatch.setenv("JITSTAGER_CACHE", str(plugins))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("OMPI_MCA_mpi_yield_when_idle", "1")
    return Lammps(cluster, route)


def write(script, before=CRYSTAL):
    Path("in.test").write_text(before + script)


@on(*ROUTES)
def test_a_replaced_dump_gives_its_bits_and_the_run_is_unchanged(lammps):
    Path("stage.lmp").write_text('if "$i == 2" then &\n "run 25" else "run 15 # comment"\n')
    write("""
variable interval equal 10
group some type 2
compute pe all pe/atom
compute stress all stress/atom NULL
region left block INF 2.5 INF INF INF INF
dump 1 some custom ${interval} own.dump id type element x ys zu &
    vx c_pe c_stress[*]
dump_modify 1 format float %.17g thresh c_pe > -6.3 element Ar Kr sort id region left
variable i loop 3
label again
include stage.lmp
next i
jump SELF again
undump 1
run 10
write_restart final.restart
""")
    lammps.plain()
    frames, restart = read_frames("own.dump"), Path("final.restart").read_bytes()
    Path("own.dump").unlink()
    said = lammps.tapped("--replace-dump", 1)
    assert lammps.route.announcement in said
    expect_frames(frames, count=6)
    assert 0 < len(frames[-1][1]["id"]) < 70
    assert Path("final.restart").read_bytes() == restart
    assert thermo("tapped.log") == thermo("plain.log") != []
    assert not Path("own.dump").exists() and not Path("out.dumps").exists()


@on(*ROUTES)
def test_every_follows_minimizers_respa_and_a_new_system(lammps):
    dump = "dump own all custom 10 own.dump id x vx c_own\n"
    dump += "dump_modify own format float %.17g append yes\n"
    write(f"""
compute own all pe/atom
{dump}run 20
run 15 pre no post no
minimize 0 1e-2 1000 10000
minimize 0 0 14 10000
run_style respa 2 2
run 20
write_restart final.restart
undump own
reset_timestep 0
clear
{CRYSTAL}compute own all pe/atom
{dump}run 10
""")
    lammps.plain()
    frames, restart = read_frames("own.dump"), Path("final.restart").read_bytes()
    assert any(timestep % 10 for timestep, _ in frames), "no minimizer has converged"
    lammps.tapped("--every", 10, "--tap", "id,x,vx,c_pe", "--compute", "pe all pe/atom")
    for _, frame in frames:
        frame["c_pe"] = frame.pop("c_own")
    expect_frames(frames)
    assert Path("final.restart").read_bytes() == restart
    assert thermo("tapped.log") == thermo("plain.log")


@on(*EACH_KIND)
def test_a_column_of_some_stages_is_left_out_of_the_others(lammps):
    write("""run 20
fix mean all ave/atom 2 5 10 vx
compute pe all pe/atom
fix atoms all viscous 0
run 20
unfix mean
change_box all x scale 1.01 remap
reset_timestep 100
run 10
""")
    options = ("--tap", "id,typelabel,f_mean,c_pe", "--compute", "pe all pe/atom")
    said = lammps.tapped("--every", 10, *options)
    steps = read_run("out")
    assert [step["summary"]["timestep"] for step in steps if "f_mean" in step] == [30, 40]
    assert len(steps) == 7 and all("c_pe" in step and "typelabel" not in step for step in steps)
    assert said.count("lack f_mean") == 2 and said.count("lack typelabel") == 1


@on(*EACH_KIND)
def test_a_dump_keeps_its_own_schedule_and_refreshes_displacements(lammps):
    write("""
variable moved atom c_shift[4]>0.12
compute shift all displace/atom refresh moved
variable next equal stride(4,60,8)
dump 7 all custom 5 own.dump id x c_shift[4]
dump_modify 7 format float %.17g every v_next delay 10 thresh c_shift[4] > 0.12 refresh c_shift
run 40
""")
    lammps.plain()
    frames = read_frames("own.dump")
    assert all(0 < len(frame["id"]) < 256 for _, frame in frames)
    lammps.tapped("--replace-dump", 7)
    expect_frames(frames, count=4)


@on("linked", "serial-dump")
def test_a_dump_of_style_atom_is_replaced_with_its_settings(lammps):
    settings = 'scale no image yes first yes format line "%d %d %.17g %.17g %.17g %d %d %d"'
    write(f"run 3\ndump a all atom 10 own.dump\ndump_modify a {settings}\nrun 17\n")
    lammps.plain()
    lammps.tapped("--replace-dump", "a")
    expect_frames(read_frames("own.dump"), count=3)


@on(*ROUTES)
@pytest.mark.parametrize("mistake", ["no_such_command", "read_restart absent", "quit 7"])
def test_a_failing_script_keeps_its_steps_and_its_status(lammps, mistake):
    # Only rank 0 finds that a file is absent, and so it aborts MPI.
    write(f"run 50\nclear\n{mistake}\n")
    status = 7 if mistake == "quit 7" else 1
    lammps.tapped("--every", 10, status=status)
    assert [len(step["id"]) for step in read_run("out")] == [256] * 6


@on("linked", "debian-dump", "mpi-dump", "mpi-plugin")
def test_each_replica_of_a_tempering_run_has_a_stream(lammps):
    write("""
variable replica world 0 1
variable heat world 1.0 1.05
fix bath all langevin ${heat} ${heat} 1 5
dump own all custom 10 own.${replica}.dump id x vx
dump_modify own format float %.17g
temper 40 10 ${heat} bath 0 77
""")
    arguments = ("-partition", "2x1")
    lammps.tapped("--every", 10, "--tap", "id,x,vx", arguments=arguments)
    for replica in range(2):
        expect_frames(read_frames(f"own.{replica}.dump"), f"atoms{replica}", count=5)


@needs_debians_lammps
@on("linked", "mpi-plugin")
def test_each_replica_of_a_nudged_band_has_a_stream(lammps):
    for name in ("initial.hop1", "final.hop1"):
        shutil.copy(EXAMPLES / "neb" / name, name)
    script, _ = (EXAMPLES / "neb/in.neb.hop1").read_text().rsplit("\nneb", 1)
    dump = "dump own all custom 10 own.$u.dump id x y\ndump_modify own format float %.17g"
    write(f"{script}\n{dump}\nneb 0.0 1e-9 30 20 10 final final.hop1\n", before="")
    lammps.plain("-partition", "2x1")
    lammps.tapped("--replace-dump", "own", arguments=("-partition", "2x1"))
    for replica in range(2):
        expect_frames(read_frames(f"own.{replica + 1}.dump"), f"atoms{replica}")


@on("linked", "serial-plugin")
def test_global_values_reach_the_snippet(lammps):
    write("""
variable twice equal 2*step
compute centre all com
fix record all print 10 "$(c_thermo_temp:%.17g) $(c_centre[2]:%.17g)" file values screen no
run 20
""")
    snippet = "FIELD double heat(record r) { return step.attr.c_thermo_temp; }\n"
    snippet += "FIELD double y(record r) { return step.attr.c_centre_2; }\n"
    Path("a.c").write_text(
        snippet + "FILTER bool f(record r) { return r.id <= step.attr.v_twice; }"
    )
    attributes = ("--attr", "c_thermo_temp,c_centre[2],v_twice")
    lammps.tapped("--every", 10, "--tap", "id", *attributes, "-f", "a.c")
    steps = read_run("out")
    assert [step["summary"]["records_out"] for step in steps] == [0, 20, 40]
    assert [[step["heat"][0], step["y"][0]] for step in steps[1:]] == np.loadtxt("values")[
        -2:
    ].tolist()


def waiting_script():
    Path("wait.sh").write_text("touch ready; until test -e go; do sleep 0.01; done\n")
    write("compute pe all pe/atom\nrun 20\nshell sh wait.sh\nrun 30\nprint done file done\n")


@on("debian-dump", "mpi-plugin")
def test_attached_ranks_take_swaps_and_features(lammps, cluster):
    waiting_script()
    stagers = cluster.stage("-e", "id <= 5")
    ours = ("lammps", "--attach", *lammps.route.options, "--every", 10, "--tap", "id,c_pe")
    job = cluster.start(
        *lammps.route.job, cluster.command, *ours, "-o", "out", "--", "-in", "in.test"
    )
    wait_until(lambda: Path("out/atoms_000002.h5").exists() or job.poll() is not None)
    cluster.run("swap", "out", "-e", "id > global_mean(id)")
    Path("go").touch()
    assert job.finish() == 0 and stagers.finish() == 0, job.log() + stagers.log()
    assert job.log().count("jitstager: tapping LAMMPS") == 1
    assert [len(step["id"]) for step in read_run("out")] == [5, 5, 5, 128, 128, 128]


@on("debian-dump")
def test_lammps_runs_on_when_all_our_processes_die_and_its_frames_can_be_replayed(lammps, cluster):
    waiting_script()
    launcher = cluster.launch(*lammps.words("--every", 10, "--tap", "id,c_pe"))
    wait_until(lambda: Path("ready").exists() and Path("out/atoms_000002.h5").exists())
    for pid in reversed(launcher.family()):
        # A process may end by itself once another is killed, and the rest must still be killed.
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text().startswith("jitstager"):
                os.kill(pid, signal.SIGKILL)
    Path("go").touch()
    wait_until(Path("done").exists)
    prefix = max(Path("out.dumps/atoms").glob("*.0.50.bin")).name.split(".")[0]
    cluster.run("replay", f"out.dumps/atoms/{prefix}.%.*.bin", "-o", "rest")
    steps = json.loads(cluster.run("ls", "rest", "--json"))["steps"]
    assert [(step["timestep"], step["records_out"]) for step in steps] == [
        (timestep, 256) for timestep in (20, 30, 40, 50)
    ]


@on("debian-dump")
@pytest.mark.parametrize(
    "script, options, said",
    [
        ("dump d all xyz 5 a.xyz\nrun 5", (), "--replace-dump d:\n  dump d all xyz 5 a.xyz"),
        ("dump d all xyz 5 a.xyz\nrun 5", ("--replace-dump", 2), "no dump with the ID '2'"),
        ("dump d all image 5 a.*.png type type", ("--replace-dump", "d"), "a row for each atom"),
        ("variable f getenv F\ninclude ${f}", ("--every", 5), "is not known before the script"),
        ("run 5\nunfix move\nrun 5 pre no", ("--every", 5), "may skip its setup after unfix"),
        ("run 5", ("--every", 5, "--tap", "c_pee"), "defines no compute 'pee'"),
        ("run 5", ("--every", 5, "--attr", "c_thermo_pe"), "a dump cannot carry --attr"),
        ("fix a all ave/atom 1 1 10 vx", ("--every", 5, "--tap", "f_a"), "a multiple of that"),
        ("run 5", ("--every", 5, "--route", "plugin"), "cannot take the plugin"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_it_starts(lammps, script, options, said):
    write(script)
    assert said in lammps.tapped(*options, status=2)
    assert not Path("out").exists() and not Path("tapped.log").exists()


@needs_debians_lammps
@on("serial-dump")
def test_headers_that_do_not_match_are_refused(lammps):
    write("run 5\n")
    said = lammps.tapped("--every", 5, "--headers", "/usr/include/lammps", status=2)
    assert "the release of 2021-09-29" in said
    # These claim the right release, but put the members of a class elsewhere.
    for folder in ("include", "pkgconfig"):
        shutil.copytree(HEADERS / "lammps" / folder, Path("altered", folder))
    header = Path("altered/include/lammps/atom.h")
    header.write_text(header.read_text().replace(" public:", " public:\n  char inserted[64];", 1))
    assert "do not match it" in lammps.tapped("--every", 5, "--headers", "altered", status=2)
    assert "only one rank" in lammps.cluster.run(
        "lammps", "--lmp", SERIAL, "--taps", 2, "--every", 5, "-o", "out", "--", "-in", "in.test",
        status=2,
    )  # fmt: skip


@on("linked")
@pytest.mark.parametrize("name", ["pipe.%.dump", "pipe.%.bin"])
def test_replay_reads_a_pipe_for_each_rank(lammps, cluster, name):
    for rank in range(2):
        os.mkfifo(name.replace("%", str(rank)))
    # Rank 1 has all the chosen atoms, and fills its pipe while rank 0's few bytes wait in a buffer.
    before = CRYSTAL.replace("lattice", "processors 1 1 2\nlattice").replace("4 0 4 1", "20 0 20 1")
    dump = f"dump d all custom 1 {name} id x y z\ndump_modify d thresh z > 20 flush no\n"
    write(dump + "run 3\n", before)
    replay = cluster.launch("replay", name, "-o", "out")
    lammps.plain()
    assert replay.finish() == 0, replay.log()
    counts = [step["records_out"] for step in cluster.listing()["steps"]]
    assert len(counts) == 4 and min(counts) > 2000


@needs_debians_lammps
def test_the_fix_asks_kokkos_for_atoms_only_at_outputs(jitstager):
    """Kokkos reads the masks before each hook. Here another fix notes them at those points."""
    sources = Path(os.environ["JITSTAGER_BUILD"]) / "share/jitstager/lammps"
    build = sources.parent.parent.parent
    Path("unit.cpp").write_text(
        "".join(f'#include "{path}"\n' for path in sources.glob("*.cpp"))
        + (Path(__file__).parent / "mask_recorder.cpp.in").read_text()
    )
    shim = Path(__file__).parents[2] / "apps/lammps/fmt_shim.hpp"
    flags = ["-std=c++17", "-DOMPI_SKIP_MPICXX", "-I/usr/include/lammps", f"-I{build}/include"]
    links = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lsmarttap", "-llammps", "-lfmt"]
    subprocess.run(["mpicxx", *flags, "-include", shim, "unit.cpp", *links], check=True)
    write("fix masks all masks\nfix atoms all smarttap 3 id\nrun 6\n")
    said = jitstager("run", "-o", "out", "--", "./a.out", "-in", "in.test", "-screen", "none")
    assert said == "S" + "fre" * 2 + "frE" + "fre" * 2 + "frE"


@on("serial-plugin", "mpi-plugin")
def test_a_snippet_stops_the_run_and_the_script_goes_on(lammps):
    Path("in.test").write_text(CRYSTAL + "run 2000000000\nwrite_restart last.restart\n")
    Path("stop.c").write_text("STEER void end(void) { if (step.timestep > 0) stop(); }")
    said = lammps.tapped("--every", 7, "-f", "stop.c", "--fields", "none")
    assert "stopping the run at timestep" in said and Path("last.restart").stat().st_size > 10_000


@on("serial-dump")
def test_the_dump_route_says_that_it_cannot_stop(lammps):
    Path("in.test").write_text(CRYSTAL + "run 200\n")
    Path("stop.c").write_text("STEER void end(void) { stop(); }")
    said = lammps.tapped("--every", 1, "-f", "stop.c", "--fields", "none")
    assert "asked to stop, but goes on" in said
