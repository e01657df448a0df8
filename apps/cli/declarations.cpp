#include "apps/cli/declarations.hpp"

#include <fmt/format.h>

#include <cmath>

#include "apps/cli/help.hpp"
#include "apps/cli/values.hpp"

namespace jitstager::apps {
namespace {

/// CLI11's own Range lets NaN through.
CLI::Validator within(double least, double most) {
  return CLI::Validator(
      [=](const std::string& text) {
        double value = NAN;
        const bool fits = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
        return fits ? "" : fmt::format("{} is not a number from {} to {}", text, least, most);
      },
      "");
}

class Declarations {
 public:
  Declarations(CLI::App& app, Options& options) : app_(app), o_(options) {
    declare_launchers();
    declare_readers();
    declare_steering();
    command("bench", "Run a benchmark beside its baselines", "bench marshal --quick");
    choice("name", o_.bench.name,
           {"apply", "compactor", "faults", "feedback", "marshal", "metadata", "peers", "replay",
            "scale", "schedule", "specialize", "swap", "transforms", "ttd"},
           "Which")
        ->required();
    c_->add_flag("--quick", o_.quick, "Fewer and smaller cases");
    list("--only", o_.bench.only, "Of feedback, peers and ttd, only these parts");
    c_->add_option("--save", o_.out, "Also write the JSON to this file")->type_name("FILE");
    json();

    command("doctor", "Check this host and a directory, and say how to mend what is wrong",
            "doctor out --interface ib0");
    c_->add_option("out", o_.out, "Where runs will be stored (default: the current directory)");
    fabric();
    launcher();
    json();
  }

 private:
  void declare_launchers() {
    command("replay", "Feed recorded output through taps and stagers",
            "replay dump.crack -e 'c_pe > -3.0' --taps 3 --stagers 2 -o out");
    c_->add_option("files", o_.input.paths,
                   "Dumps, openPMD files, a run, a pattern with * or %, or -");
    launch();
    stagers();
    taps();
    reading();
    c_->add_option("--interval", o_.replay.interval, "Seconds from one step to the next")
        ->check(within(0, 1e6));
    c_->add_option("--loop", o_.replay.loop, "Times to go through the input")
        ->check(CLI::Range(1, 1000000000));
    c_->add_flag("--follow", o_.input.follow,
                 "Wait for a dump that is still being written, until Ctrl-C");
    seconds("--idle-timeout", o_.input.idle_timeout,
            "End --follow when nothing has come for this long");
    c_->add_option("--history-from", o_.replay.history_from,
                   "Repeat the operators of this run, step for step");
    format("Export to -o, which then names a file");

    command("lammps", "Run LAMMPS with taps",
            "lammps --every 100 --compute 'pe all pe/atom' --tap id,x,y,z,c_pe -e 'c_pe > -3' -o "
            "out -- -in in.crack");
    launch();
    stagers();
    taps();
    c_->add_option("--lmp", o_.lammps.program,
                   "Your own LAMMPS binary, in place of the one built in")
        ->type_name("PATH");
    c_->add_option("--headers", o_.lammps.headers,
                   "Its source or C++ headers, with which a plugin is built for it")
        ->type_name("DIR");
    choice("--route", o_.lammps.route, {"auto", "plugin", "dump"},
           "How it is tapped (default: by a plugin if it can take one)");
    c_->add_option("--replace-dump", o_.lammps.replace_dump,
                   "Tap what this dump of the script would write, in its place")
        ->type_name("ID");
    c_->add_option("--every", o_.lammps.every,
                   "Tap an unchanged script every N timesteps, or as v_NAME says");
    list("--tap", o_.lammps.columns,
         "Its columns, named as for `dump custom` (default: id,type,x,y,z)");
    repeated("--compute", o_.lammps.computes, "A compute to add, as 'ID GROUP STYLE ...'");
    list("--attr", o_.lammps.attributes, "Global values for step.attr, as c_ID, f_ID[1] or v_NAME");
    list("--elements", o_.lammps.elements, "The element of each atom type");
    c_->add_flag("--attach", o_.lammps.attach,
                 "Be one rank under your own srun, beside a running `stage`");

    command("warpx", "Run WarpX with taps",
            "warpx --diag diag --stream electrons -e 'uz > 5' -o out -- inputs");
    CLI::Option* python =
        c_->add_option("--python", o_.warpx.python,
                       "A Python that has pywarpx, through which particles are read in place")
            ->type_name("PATH");
    c_->add_option("--binary", o_.warpx.binary, "A plain WarpX binary, such as warpx.3d")
        ->type_name("PATH")
        ->excludes(python);
    CLI::Option* diagnostic =
        c_->add_option("--diag", o_.warpx.diagnostic,
                       "Tap what this diagnostic of the deck would write, in its place")
            ->type_name("NAME");
    c_->add_option("--every", o_.warpx.every,
                   "Tap all species and the usual fields every N timesteps")
        ->check(CLI::Range(1, 1000000000))
        ->excludes(diagnostic);
    only();
    launch();
    stagers();
    taps();
    c_->add_flag("--attach", o_.warpx.attach,
                 "Be one rank under your own srun, beside a running `stage`");

    command("run", "Start stagers, then a program that uses the tap library",
            "run -e 'x > 0' -o out -- mpirun -np 4 ./simulation");
    launch();
    stagers();

    command("apply", "Run an operator over stored output, as a parallel job that can be resumed",
            "apply dump.crack -f defects.c --workers 8 -o out");
    c_->add_option("files", o_.input.paths,
                   "Dumps, openPMD files, a run, or a pattern with * or %");
    output();
    arrays();
    reading();
    workers();
    launcher();
    c_->add_option("--piece-rows", o_.apply.piece_rows,
                   "Larger frames are shared out in pieces (default: 1048576)")
        ->check(within(1, 1e15));
    choice("--layout", o_.storage.layout, {"steps", "packed"}, "How steps are stored");
    seconds("--connect-timeout", o_.launch.connect_timeout,
            "How long a silent worker is waited for (default: 60)");
    config();

    command("stage", "Be a stager, under mpirun or srun",
            "stage -f defects.c --interface ib0 -o out");
    launch();
    c_->add_option("--from", o_.launch.from,
                   "Take in another run's steps, in place of a simulation's");
  }

  void declare_readers() {
    command("check", "List a file's columns; compile a snippet and try it",
            "check -f defects.c --on dump.crack");
    c_->add_option("--on", o_.input.paths, "What to try it on: anything that replay reads");
    operators();
    reading();
    choice("--emit", o_.check.emit, {"c", "ir", "asm"}, "Print the kernel");
    c_->add_flag("--header", o_.check.header,
                 "Print the record's declaration, for an editor to complete snippets with")
        ->excludes("--emit");
    c_->add_option("--cpu", o_.check.cpu, "With --emit: an LLVM CPU name, or TRIPLE:CPU");
    strategy();
    features();
    config();
    json();

    command("ls", "List a run's steps, operators and gaps", "ls out");
    stored_run();
    c_->add_option("--kernel", o_.kernel_of, "Print the C kernel that made this step")
        ->check(within(0, 1e18))
        ->type_name("STEP");
    json();

    command("report", "Sum up what a run kept and what that cost", "report out --html report.html");
    c_->add_option("out", o_.input.paths, "The run's directory, or several to compare")->required();
    stream();
    selection();
    c_->add_option("--html", o_.report.html, "Also write a page of charts")->type_name("FILE");
    c_->add_option("--trace", o_.report.trace, "Also write a timeline for Perfetto")
        ->type_name("FILE");
    json();

    command("export", "Write stored steps in another format",
            "export out --to lammps -o defects.dump");
    stored_run();
    format("The format of the records");
    CLI::Option* series = c_->add_flag("--series", o_.exporting.series,
                                       "In place of the records: CSV of each step's SERIES");
    CLI::Option* profile =
        c_->add_option("--profile", o_.exporting.profile,
                       "In place of the records: CSV of this PROFILE, or of rdf or clusters")
            ->type_name("NAME")
            ->excludes(series);
    c_->add_flag("--alerts", o_.exporting.alerts, "In place of the records: CSV of the alerts")
        ->excludes(series)
        ->excludes(profile);
    c_->add_option("-o,--output", o_.out, "The file; text goes to standard output without one");
    list("--fields", o_.op.fields, "The columns to export");
    c_->add_option("--where", o_.exporting.where, "Only the records that meet this expression");
    piece();
    c_->add_option("--array", o_.exporting.array,
                   "With --to csv: this array's cells, in place of the records");
    c_->add_option(
          "--topology", o_.exporting.topology,
          "The run's LAMMPS data file. The exported atoms' part of it is written beside the output")
        ->type_name("FILE");
    c_->add_flag("--superseded", o_.input.superseded,
                 "Also the steps that --rewind has superseded");
    compress();
    c_->add_flag("--overwrite", o_.overwrite, "Replace the file if it exists");

    command("subscribe", "Print a live run's steps as they come, through a filter of your own",
            "subscribe out -e 'c_pe > -2.5' --fields id,x,y,z --to csv");
    run_directory();
    snippet();
    selection();
    piece();
    choice("--to", o_.exporting.to, {"csv", "lammps"}, "The format (default: csv)");
    c_->add_option("--array", o_.exporting.array, "This array's cells, in place of the records");
    c_->add_flag("--series", o_.exporting.series, "Each step's SERIES, in place of the records");
    c_->add_flag("--latest", o_.exporting.latest,
                 "Skip to the newest step each time, and not take every one");
    seconds("--connect-timeout", o_.launch.connect_timeout,
            "How long to wait for the run to start, or to answer again (default: 60)");

    command("verify", "Check every stored step and spill file against its checksums", "verify out");
    stored_run();
    json();

    command("rm", "Remove stored steps, with their parts", "rm out --steps 0-99");
    stored_run();
    c_->add_flag("--all", o_.all, "Remove the whole run, and nothing else in its directory");
    json();

    command("recover", "Store the steps that taps have spilled", "recover out");
    run_directory();
    c_->add_option("--spill-dir", o_.tap.spill_directory, "A further directory of spill files");
  }

  void declare_steering() {
    command("try", "Show what a filter would keep of a live run's next step, and change nothing",
            "try out -e 'c_pe > -2.5' --png kept.png");
    run_directory();
    operators();
    c_->add_option("--png", o_.report.png, "Draw the kept particles over the rejected ones")
        ->type_name("FILE");
    json();

    command("watch", "Serve a live page of a run, on which filters can be tried and swapped in",
            "watch out --port 8080");
    run_directory();
    c_->add_option("--port", o_.report.port,
                   "The port on this host's loopback (default: any free one)");

    command("swap", "Give a live run a new operator", "swap out -e 'c_pe > -2.5'");
    run_directory();
    operators();
    transforms();
    arrays();
    at_step();
    placement();
    schedule();
    c_->add_option("--every", o_.swap.every, "Ask LAMMPS or WarpX for a step every N timesteps")
        ->check(CLI::Range(1, 1000000000));
    c_->add_option("--to-version", o_.swap.to_version, "Go back to this version")
        ->check(within(0, UINT32_MAX));
    c_->add_flag("--undo", o_.swap.undo, "Go back to the version before the current one")
        ->excludes("--to-version");
    c_->add_option("--ranks", o_.swap.ranks, "Give the snippet to these ranks alone, as in 0-3,8");
    c_->add_flag("--watch", o_.swap.watch,
                 "Swap again each time the snippet is saved, until Ctrl-C");
    json();

    command("set", "Change a live run's parameters", "set out cut=-2.5");
    c_->add_option("out", o_.out, "The run's directory")->required();
    c_->add_option("values", o_.op.set, "NAME=VALUE")->required();
    stream();
    at_step();
    json();

    command("trigger", "Fire a live run's trigger, so that the steps round now are stored",
            "trigger out");
    run_directory();
    stream();
    json();

    command("stop", "Ask a live run's simulation to end its run in good order", "stop out");
    run_directory();
    json();

    command("status", "Show a live run's state", "status out");
    run_directory();
    c_->add_flag("--explain", o_.explain, "Say what the specializer has chosen, and why");
    json();

    command("top", "Show a live run's state until it ends", "top out");
    run_directory();
    seconds("--interval", o_.refresh, "Seconds between updates");
    json();
  }

  void command(const std::string& name, const std::string& purpose, const std::string& example) {
    c_ = app_.add_subcommand(name, purpose)->footer("Example:\n  jitstager " + example);
  }

  CLI::Option* repeated(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) {
    return c_->add_option(name, values, help)->allow_extra_args(false);
  }
  void list(const std::string& name, std::vector<std::string>& values, const std::string& help) {
    repeated(name, values, help)->delimiter(',')->type_name("A,B");
  }
  CLI::Option* choice(const std::string& name, std::string& value,
                      const std::vector<std::string>& choices, const std::string& help) {
    return c_->add_option(name, value, help)->check(CLI::IsMember(choices))->capture_default_str();
  }
  template <class Value>
  void seconds(const std::string& name, Value& value, const std::string& help) {
    c_->add_option(name, value, help)->check(within(0.001, 1e7))->type_name("SECONDS");
  }
  void bytes(const std::string& name, uint64_t& value, const std::string& help) {
    c_->add_option(name, value, help)
        ->transform([](const std::string& text) {
          const std::optional<uint64_t> size = parse_size(text);
          if (!size)
            throw CLI::ValidationError(text + " is not a size such as 4096, 500MB or 2GiB");
          return std::to_string(*size);
        })
        ->type_name("SIZE");
  }

  void json() { c_->add_flag("--json", o_.json, "Print JSON"); }
  void config() { c_->add_option("--config", o_.config, "A TOML file with these options as keys"); }
  void stream() { c_->add_option("--stream", o_.stream, "Only this stream"); }
  void taps() {
    c_->add_option("--taps", o_.launch.taps, "Ranks with a tap")->check(CLI::Range(1, 4096));
  }
  void stagers() {
    c_->add_option("--stagers", o_.launch.stagers, "Stager processes")->check(CLI::Range(1, 256));
    launcher();
  }
  void launcher() {
    c_->add_option("--launcher", o_.launch.launcher,
                   "What starts our MPI jobs on this host, such as 'srun --mpi=pmix' (default: our "
                   "MPI's own)")
        ->type_name("COMMAND");
  }
  void strategy() {
    choice("--strategy", o_.launch.strategy,
           {"auto", "fused", "sparse", "dense", "clustered", "two-pass"}, "The kernel's form");
  }
  void schedule() {
    list("--schedule", o_.tuning.schedule,
         "When to pull: drain, phase, in-order[=KEY], rate=N|auto, bandwidth=SIZE, FILE.c");
    seconds("--max-delay", o_.tuning.max_delay,
            "The longest that the schedule may hold a block back (default: 10)");
  }
  void features() {
    choice("--features", o_.launch.features, {"previous", "same-step"},
           "The step whose global features a step uses (default: previous)");
  }
  void workers() {
    c_->add_option("--workers", o_.apply.workers, "Processes that apply the operator afterwards")
        ->check(CLI::Range(1, 4096));
  }
  void placement(const std::vector<std::string>& choices = {"auto", "tap", "stager"}) {
    choice("--placement", o_.tuning.placement, choices, "Where the operator runs (default: auto)");
    c_->add_option("--max-overhead", o_.tuning.max_overhead,
                   "For auto: the share of the simulation's time that taps may take (default: 5)")
        ->transform([](const std::string& text) {
          return text.ends_with('%') ? text.substr(0, text.size() - 1) : text;
        })
        ->check(within(0, 1e6))
        ->type_name("PERCENT");
  }
  void fabric() {
    c_->add_option("--interface", o_.launch.interface,
                   "The network interface to listen on (default: loopback)");
    c_->add_option("--provider", o_.launch.provider, "The libfabric provider (default: TCP)");
  }
  void compress() {
    choice("--compress", o_.storage.compress, {"none", "deflate", "zstd"}, "Store compressed");
  }
  void at_step() {
    c_->add_option("--at-step", o_.swap.at_step, "The first step to change")
        ->check(within(0, 1e18));
    c_->add_option("--at-timestep", o_.swap.at_timestep,
                   "Change from the first step at or after this timestep")
        ->check(within(-1e18, 1e18))
        ->excludes("--at-step");
  }
  void run_directory() { c_->add_option("out", o_.out, "The run's directory")->required(); }
  CLI::Option* format(const std::string& help) {
    return choice("--to", o_.exporting.to, {"csv", "lammps", "h5md", "netcdf", "openpmd"}, help);
  }

  void selection() {
    c_->add_option("--steps", o_.input.steps, "Only these steps, as in 0-9,20,30-");
    c_->add_option("--timesteps", o_.input.timesteps, "Only these timesteps");
  }
  void only() { list("--only", o_.input.only, "Leave all other streams out"); }
  void reading() {
    only();
    selection();
    list("--columns", o_.input.columns,
         "Columns as NAME or NAME:TYPE, where a header does not give them");
  }
  void stored_run() {
    c_->add_option("out", o_.input.paths, "The run's directory")->required()->expected(1);
    stream();
    selection();
  }

  void piece() {
    c_->add_option("--piece", o_.exporting.piece,
                   "Only this piece of each step that --partition has cut");
  }

  void transforms() {
    auto& given = o_.op.transforms;
    repeated("--bonds", given["bonds"], "R1,R2: store each pair of atoms between these distances");
    repeated("--rdf", given["rdf"], "R:BINS: store g(r) up to this distance, as the profile rdf");
    repeated("--clusters", given["clusters"],
             "R: add the column cluster, and the profile clusters, for atoms this near each other");
    repeated("--histogram", given["histogram"], "One or two axes, as in x=0:10:50,y=20");
    repeated("--binned-mean", given["binned-mean"],
             "A column and one or two axes, as in c_pe,x=50");
    repeated("--sort-by", given["sort-by"], "Columns, -COLUMN to descend, hilbert or morton");
    repeated("--partition", given["partition"],
             "Slabs as in x=4, a grid as in x=4,y=2, or a column of whole numbers");
    repeated("--overlap", given["overlap"], "The distance by which slabs or grid cells overlap");
    repeated("--index", given["index"], "Columns to index for `export --where`");
  }

  void arrays() {
    repeated("--cells", o_.op.cells, "ARRAY=FILE: a snippet of FIELDs for its cells, or none");
    repeated("--region", o_.op.regions,
             "The part to store: z=hi-10e-6:hi of all arrays, ARRAY=0:64,::2 of one, all or none");
    repeated("--coarsen", o_.op.coarsen, "N or ARRAY=N: store the means of blocks N cells wide");
    list("--tag-cells", o_.op.cell_tags,
         "Arrays to give statistics and a bitmap index; -ARRAY stops");
  }

  void operators() {
    snippet();
    auto& given = o_.op.selection;
    c_->add_option("--whole", given["whole"],
                   "Also keep all that share this column's value with a kept record, as in mol")
        ->type_name("COLUMN");
    c_->add_option("--before", given["before"],
                   "Store records only for the steps that a trigger fires in, and this many before")
        ->type_name("N");
    c_->add_option("--after", given["after"], "The same, and this many after")->type_name("N");
    c_->add_flag("--skip-empty", given["skip-empty"],
                 "Write no file for a step that keeps nothing");
    c_->add_option("--ids-from", given["ids-from"],
                   "The ids for listed(): a text file of them, or a run's or dump's last step")
        ->type_name("SOURCE");
    list("--tag", o_.op.tags, "Stored columns to give statistics, a histogram and a bitmap index");
  }

  void snippet() {
    c_->add_option("-e,--expression", o_.op.expression, "A filter of one expression");
    c_->add_option("-f,--snippet", o_.op.snippet,
                   "A snippet's C file, or builtin:box, slab, sample or tails");
    repeated("--set", o_.op.set, "NAME=VALUE for a PARAM");
    list("--fields", o_.op.fields, "The columns to keep, or none");
    c_->add_option("--stream", o_.stream, "The stream that the operator is for");
  }

  /// What decides the stored result.
  void output() {
    c_->add_option("-o,--output", o_.out, "The run's directory");
    c_->add_flag("--overwrite", o_.overwrite, "Replace the run that is there");
    operators();
    transforms();
    features();
    choice("--on-mismatch", o_.launch.on_mismatch, {"store", "skip"},
           "What becomes of a step that lacks a needed column");
    c_->add_option("--on-alert", o_.launch.on_alert,
                   "A shell command to start for each new alert, which is in $JITSTAGER_ALERT")
        ->type_name("COMMAND");
    strategy();
    compress();
    list("--precision", o_.storage.precision,
         "NAME=ERROR: store a column or an array within that absolute error");
    bytes("--stager-memory", o_.launch.stager_memory, "Each stager's budget (default: 4GiB)");
    bytes("--stripe-size", o_.storage.stripe_size,
          "What a pack's writes are aligned to (default: the file system's)");
    bytes("--write-buffer", o_.storage.write_buffer, "The size of a pack's writes (default: 4MiB)");
    choice("--io", o_.storage.io, {"posix", "mmap"}, "How a pack is written");
  }

  void launch() {
    output();
    arrays();
    repeated("--compactor", o_.storage.compactor,
             "The parts of the compactor to use (default: all)")
        ->delimiter(',')
        ->check(CLI::IsMember({"buffering", "morphing", "stealing", "none"}));
    c_->add_flag("--no-store", o_.storage.no_store,
                 "Write no step files; steps only go to subscribers");
    c_->add_flag("--append", o_.launch.append, "Add to the run that is there");
    c_->add_flag("--rewind", o_.launch.rewind,
                 "With --append: supersede the steps from the simulation's first timestep on");
    placement({"auto", "tap", "stager", "post"});
    workers();
    choice("--when-late", o_.tap.when_late, {"send", "wait"},
           "What a tap does while it has no kernel");
    choice("--when-full", o_.tap.when_full, {"wait", "spill", "drop"},
           "What a tap does at its memory budget");
    choice("--on-tap-loss", o_.launch.on_tap_loss, {"end", "wait"},
           "Whether `stage` waits for a stream that has lost a tap to open again");
    schedule();
    choice("--transport", o_.tap.transport, {"auto", "fabric", "file", "null"},
           "How blocks travel");
    choice("--layout", o_.storage.layout, {"steps", "per-stager", "packed"},
           "How steps are stored");
    c_->add_option("--part-dir", o_.storage.part_directory,
                   "Where each stager writes its parts (default: OUT/parts)");
    c_->add_option("--keep-last", o_.storage.keep_last,
                   "Remove all but this many steps of each stream")
        ->check(within(1, 1e15));
    bytes("--tap-memory", o_.tap.memory, "Each tap's budget (default: 1GiB)");
    c_->add_option("--spill-dir", o_.tap.spill_directory, "Where taps spill (default: OUT/spill)");
    seconds("--connect-timeout", o_.launch.connect_timeout,
            "How long a silent peer is waited for (default: 60)");
    seconds("--kernel-time-limit", o_.tap.kernel_time_limit,
            "After this a tap sends its block raw (default: 1)");
    fabric();
    config();
  }

  CLI::App& app_;
  Options& o_;
  CLI::App* c_ = nullptr;  ///< The subcommand being declared.
};

}  // namespace

void declare_commands(CLI::App& app, Options& options) {
  group_help_by_task(app);
  const Declarations declared(app, options);
}

}  // namespace jitstager::apps
