// `export`.
#include "apps/tools/stored/export.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "apps/cli/values.hpp"
#include "apps/tools/launch/mpi_job.hpp"
#include "apps/tools/stored/query.hpp"
#include "apps/tools/stored/stored_run.hpp"
#include "apps/tools/tools.hpp"
#include "formats/files/export/particle_rows.hpp"
#include "formats/files/export/topology.hpp"
#include "formats/files/file_series.hpp"
#include "formats/files/stored_step.hpp"
#include "formats/files/units.hpp"
#include "formats/posix/console.hpp"
#include "formats/posix/error.hpp"
#include "stager/control/launch.hpp"

namespace jitstager::apps {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_data_file = size_t{16} << 30;

bool is_text(const Options& options) {
  return options.exporting.to == "csv" || options.exporting.to == "lammps";
}
/// Whether the format is to have the same atoms in every frame.
bool follows_atoms(const Options& options) {
  return options.exporting.to == "h5md" || options.exporting.to == "netcdf" ||
         !options.exporting.topology.empty();
}
Path topology_beside(Path trajectory) { return trajectory.replace_extension("data"); }
bool is_stream(const std::string& out) { return out.empty() || out == "-" || fs::is_other(out); }

/// Has `write` make a file, which gets the name `out` only when it is whole.
void write_whole(const std::string& out, const std::function<void(const Path&)>& write) {
  catch_interrupts();
  const Path target = fs::weakly_canonical(fs::absolute(out));
  const ScratchDirectory scratch(target.parent_path());
  write(scratch.path() / target.filename());
  fs::rename(scratch.path() / target.filename(), target);
}

class Exporter {
 public:
  explicit Exporter(const Options& options)
      : options_(options),
        fields_(parse_fields(options.op.fields)),
        run_(options.input, options.stream),
        query_(options.exporting) {
    leave_out_bonds();
    std::set<std::string> streams;
    for (const files::StepSummary& step : run_.steps) streams.insert(step.stream);
    if (streams.size() > 1 && streams.contains(wire::fields_stream) &&
        options.exporting.to != "openpmd") {
      // That stream is meant if --array is given, and otherwise the only one beside it.
      const auto is_other = [wants_fields =
                                 !options.exporting.array.empty()](const std::string& stream) {
        return (stream == wire::fields_stream) != wants_fields;
      };
      std::erase_if(streams, is_other);
      std::erase_if(run_.steps,
                    [&](const files::StepSummary& step) { return is_other(step.stream); });
    }
    if (streams.size() > 1 && options.exporting.to != "openpmd") {
      throw UsageError(fmt::format("there are several streams; choose one with --stream: {}",
                                   fmt::join(streams, ", ")));
    }
    if (run_.steps.empty()) warn("there are no steps to export");
    for (const files::StepSummary& step : run_.steps) add(step);
    check_arrays();
    if (options.exporting.to == "lammps") warn_of_lost_types();
    if (options.exporting.to == "h5md" && !steps_.empty() &&
        !files::UnitStyle::named(steps_[0].header.info.units).is_physical()) {
      warn("the stream has no physical units, so MDAnalysis needs convert_units=False");
    }
    if (options.exporting.to == "netcdf" && !steps_.empty() &&
        !files::UnitStyle::named(steps_[0].header.info.units).is_physical()) {
      warn("the stream has no physical units, so its values stand unconverted under AMBER's");
    }
    if (!options.exporting.topology.empty()) cut_topology();
    for (const std::string& field : fields_) {
      if (offered_.contains(field) || steps_.empty()) continue;
      throw UsageError(fmt::format("no step has a column '{}'. {}", field,
                                   wire::suggest(field, {offered_.begin(), offered_.end()})));
    }
  }

  void write() {
    write_steps();
    query_.report();
  }

 private:
  /// Drops the streams of bonds, unless --stream names one or the export is of whole steps to
  /// openPMD, which can hold several streams.
  void leave_out_bonds() {
    if (!options_.stream.empty() || (options_.exporting.to == "openpmd" && !query_.selects()))
      return;
    std::erase_if(run_.steps,
                  [](const files::StepSummary& step) { return !step.derived_from.empty(); });
  }

  void cut_topology() {
    if (!std::ranges::all_of(steps_, [](const auto& step) {
          return find_column(step.header.schema, "id").has_value();
        }))
      throw UsageError("--topology needs the column id");
    const std::string& path = options_.exporting.topology;
    const std::string text = read_text_file(path, max_data_file);
    const auto rows = std::make_shared<files::ParticleRows>(steps_, "--topology");
    if (rows->ids().empty()) throw UsageError("no step has any atom, so there is no topology");
    topology_ = files::topology_of(rows->ids(), text, path);
    if (options_.exporting.to != "lammps") return;
    for (files::ExportStep& step : steps_) {
      step.load = [rows, load = step.load] { return rows->padded(load()); };
      // MDAnalysis cannot read a dump that has these items.
      step.header.info.units.clear();
      step.header.info.time.reset();
    }
  }

  void write_steps() const {
    if (is_stream(options_.out))
      return write_exported_text(options_.out, std::bind_front(&Exporter::write_text, this));
    write_whole(options_.out, std::bind_front(&Exporter::write_file, this));
  }

  void write_file(const Path& unfinished) const {
    if (is_text(options_)) write_text(posix::File(unfinished, O_WRONLY | O_CREAT));
    if (options_.exporting.to == "h5md") files::export_h5md(steps_, unfinished);
    if (options_.exporting.to == "openpmd") files::export_openpmd(steps_, unfinished);
    if (options_.exporting.to == "netcdf") files::export_netcdf(steps_, unfinished);
    if (!topology_.empty())
      posix::publish_file(topology_beside(options_.out), {topology_}, posix::Durability::visible);
  }

  void check_arrays() const {
    std::set<std::string> names;
    for (const files::StepSummary& step : run_.steps) {
      for (const grid::Array& array : step.arrays) names.insert(array.name);
    }
    if (options_.exporting.array.empty()) {
      if (!names.empty() && options_.exporting.to != "openpmd")
        warn(
            "the steps' arrays are left out; --to openpmd takes them all, and --to csv --array "
            "NAME one");
    } else if (options_.exporting.to != "csv" || query_.selects() || !fields_.empty()) {
      throw UsageError(
          "--array goes with --to csv, and with none of --fields, --where and --piece");
    } else if (!names.contains(options_.exporting.array)) {
      throw UsageError(
          fmt::format("no step has an array '{}'. {}", options_.exporting.array,
                      wire::suggest(options_.exporting.array, {names.begin(), names.end()})));
    }
  }

  /// A dump has no types, so its readers go by the columns' names.
  void warn_of_lost_types() const {
    for (const wire::Column& column : files::all_columns(steps_)) {
      const wire::Type assumed = wire::lammps_type(column.name).value_or(wire::Type::f64);
      const bool holds_it =
          column.type == assumed || column.type == wire::Type::text ||
          (is_float(column.type) ? is_float(assumed) : width(column.type) < width(assumed));
      if (holds_it) continue;
      warn(
          fmt::format("readers take a dump's column {0} to be {1}, which cannot hold every {2}; "
                      "replay it with --columns {0}:{2}",
                      column.name, type_name(assumed), type_name(column.type)));
    }
  }

  std::vector<size_t> choose_columns(const wire::Schema& schema) {
    std::vector<size_t> chosen;
    for (size_t c = 0; c < schema.size(); ++c) {
      offered_.insert(schema[c].name);
      // HDF5's readers need coordinates; text keeps to the columns that the input had.
      if (fields_.empty() && (!schema[c].implied || !is_text(options_))) chosen.push_back(c);
    }
    for (const std::string& field : fields_) {
      if (const auto column = find_column(schema, field)) chosen.push_back(*column);
    }
    return chosen;
  }

  void add(const files::StepSummary& step) {
    const wire::Location& location = run_.location_of(step);
    // Histograms, profiles and pieces are exported. The other auxiliary datasets only serve the
    // run, and can be large.
    const files::StepHeader stored =
        files::read_step_header(location, step.stream, step.step, [this](const std::string& name) {
          return name.starts_with("histograms/") || name.starts_with("binned/") ||
                 name.starts_with("profiles/") ||
                 (name.starts_with("pieces/") && !query_.selects());
        });
    query_.check(stored);
    const auto& transforms = stored.version.op.transforms;
    if (follows_atoms(options_) && !find_column(stored.schema, "id") &&
        (query_.selects() || transforms.contains("sort-by") || transforms.contains("partition"))) {
      throw UsageError(
          "this export follows each particle, so records that are chosen or moved need an id");
    }
    const std::vector<size_t> chosen = choose_columns(stored.schema);
    files::StepHeader header = stored;
    header.storage.compression =
        Json(options_.storage.compress.empty() ? "none" : options_.storage.compress);
    header.schema.clear();
    for (const size_t column : chosen) {
      header.schema.push_back(stored.schema[column]);
      header.schema.back().implied &= fields_.empty();
    }
    steps_.push_back(
        {std::move(header),
         [this, location, chosen, stream = step.stream, index = step.step] {
           if (interrupted()) throw Error("interrupted");
           if (!is_stream(options_.out))
             progress_.update([=] { return fmt::format("exporting step {}", index); });
           return query_.read(location, stream, index).select(chosen);
         },
         [location, index = step.step](const grid::Array& array, const files::CellSink& take) {
           files::read_step_array(location, index, array, take);
         }});
  }

  void write_text(const posix::File& file) const {
    if (!options_.exporting.array.empty())
      return files::export_cells(steps_, options_.exporting.array, file);
    if (options_.exporting.to == "csv") return files::export_csv(steps_, file);
    files::export_dump(steps_, file);
  }

  const Options& options_;
  std::vector<std::string> fields_;
  StoredRun run_;
  Query query_;
  std::set<std::string> offered_;
  files::ExportSteps steps_;
  std::string topology_;
  ProgressLine progress_;
};

}  // namespace

void write_exported_text(const std::string& out,
                         const std::function<void(const posix::File&)>& write) {
  if (out.empty() || out == "-") return write(posix::File(::dup(STDOUT_FILENO), "standard output"));
  if (is_stream(out)) return write(posix::File(Path(out), O_WRONLY));
  write_whole(out, [&write](const Path& path) { write(posix::File(path, O_WRONLY | O_CREAT)); });
}

void refuse_to_replace_input(const InputOptions& options, const Path& out) {
  if (!fs::exists(out)) return;
  for (const files::RankFiles& ranks : files::expand_series(options.paths)) {
    for (const Path& input : ranks) {
      std::error_code absent;
      if (fs::equivalent(input, out, absent) ||
          (input.extension() == ".h5" &&
           fs::equivalent(fs::absolute(input).parent_path(), out, absent))) {
        throw UsageError("-o would replace the input, " + input.string());
      }
    }
  }
}

void check_export_target(const Options& options) {
  if (!options.storage.compress.empty() && options.storage.compress != "none" &&
      options.exporting.to != "openpmd") {
    throw UsageError("of the exported formats, only openpmd takes --compress");
  }
  if (const std::string& given = options.exporting.topology; !given.empty()) {
    if (is_stream(options.out) || options.exporting.to == "csv" ||
        options.exporting.to == "openpmd")
      throw UsageError("--topology goes with -o, and with --to lammps, h5md or netcdf");
    const Path made = topology_beside(options.out);
    std::error_code absent;
    if (made == options.out || fs::equivalent(made, given, absent) ||
        fs::equivalent(options.out, given, absent))
      throw UsageError("the topology would be written to " + made.string() +
                       "; give -o another name");
    if (fs::exists(made) && !options.overwrite)
      throw UsageError(made.string() + " exists; give --overwrite to replace it");
  }
  if (is_stream(options.out)) {
    if (!is_text(options))
      throw UsageError("--to " + options.exporting.to + " needs a file, named with -o");
    return;
  }
  if (options.exporting.to == "openpmd" && options.out.find('%') != std::string::npos) {
    throw UsageError(
        "--to openpmd writes one file, so its name takes no %T; the run's own files are a "
        "file-based series");
  }
  refuse_to_replace_input(options.input, options.out);
  if (fs::is_directory(options.out))
    throw UsageError(options.out + " is a directory; -o names the exported file");
  if (fs::exists(options.out) && !options.overwrite)
    throw UsageError(options.out + " exists; give --overwrite to replace it");
  const Path directory = fs::absolute(options.out).parent_path();
  if (::access(directory.c_str(), W_OK | X_OK) != 0) {
    throw UsageError(
        fmt::format("cannot write in {}: {}", directory.string(), std::strerror(errno)));
  }
}

int export_run(const Options& options) {
  if (options.exporting.wants_measures()) {
    Options as_csv = options;
    if (as_csv.exporting.to.empty()) as_csv.exporting.to = "csv";
    check_export_target(as_csv);
    export_measures(as_csv);
    return 0;
  }
  if (options.exporting.to.empty())
    throw UsageError("--to is required, unless --series, --profile or --alerts is given");
  check_export_target(options);
  Exporter(options).write();
  return 0;
}

}  // namespace jitstager::apps
