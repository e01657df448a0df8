#include "apps/cli/options.hpp"

#include <fmt/format.h>

#include "apps/cli/config_file.hpp"
#include "apps/cli/declarations.hpp"
#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"

namespace jitstager::apps {
namespace {

std::vector<std::string> command_names(const CLI::App& app) {
  const std::vector<const CLI::App*> commands = app.get_subcommands({});
  std::vector<std::string> names(commands.size());
  std::ranges::transform(commands, names.begin(), &CLI::App::get_name);
  return names;
}

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

/// Suggests the nearest known name, but leaves out the list of all names, which is too long to
/// help.
std::string nearest(const std::string& unknown, const std::vector<std::string>& known) {
  const std::string advice = wire::suggest(unknown, known);
  return advice.substr(0, advice.find('?') + 1);
}

/// An unknown option is the likeliest cause of whatever else has gone wrong.
std::string explain(const CLI::ParseError& error, const CLI::App& command) {
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with('-') || word == "--") continue;
    const std::string flag = word.substr(0, word.find('='));
    return "there is no option " + flag + ". " + nearest(flag, flags_of(command));
  }
  return error.what();
}

CLI::Option* option_for(CLI::App& command, const std::string& key) {
  return command.get_option_no_throw((key.size() == 1 ? "-" : "--") + key);
}

/// The command line wins, and a key that only other subcommands have is passed over, so that one
/// file can serve `stage` and `lammps --attach`.
void apply_config(CLI::App& app, CLI::App& command, Options& options) {
  const ConfigFile config = read_config_file(options.config);
  options.stream_operators = config.streams;
  const bool has_source = options.op.has_source();
  std::set<std::string> known;
  for (const CLI::App* other : app.get_subcommands({})) {
    for (const CLI::Option* option : other->get_options()) {
      known.insert(option->get_lnames().begin(), option->get_lnames().end());
      known.insert(option->get_snames().begin(), option->get_snames().end());
    }
  }
  for (const ConfigFile::Entry& entry : config.entries) {
    if (!known.contains(entry.key)) {
      throw UsageError(entry.place + ": unknown key '" + entry.key + "'. " +
                       nearest(entry.key, {known.begin(), known.end()}));
    }
    CLI::Option* option = option_for(command, entry.key);
    if (has_source && is_source_key(entry.key)) continue;
    if (entry.key == "set" && !has_source) {
      options.op.set.insert(options.op.set.begin(), entry.values.begin(), entry.values.end());
    }
    if (option == nullptr || option->count() > 0 || entry.key == "set") continue;
    try {
      option->add_result(entry.values)->run_callback();
    } catch (const CLI::ParseError& error) {
      throw UsageError(entry.place + ": " + error.what());
    }
  }
}

}  // namespace

std::optional<Options> parse_options(int count, char** arguments) {
  Options options;
  CLI::App app("Filters a simulation's particles with a few lines of C, as it runs.", "jitstager");
  app.set_version_flag("--version", "jitstager " JITSTAGER_VERSION);
  app.require_subcommand(1);
  declare_commands(app, options);

  const std::vector<std::string> words(arguments + 1, arguments + count);
  options.command = words.empty() ? "" : words.front();
  const std::vector<std::string> names = command_names(app);
  if (!options.command.starts_with('-') && std::ranges::count(names, options.command) == 0) {
    throw UsageError(
        (words.empty() ? "name a command. " : "there is no command '" + options.command + "'. ") +
        wire::suggest(options.command, names));
  }
  // What follows -- is another program's, and must reach it untouched.
  auto dashes = words.end();
  if (options.command == "run" || options.command == "lammps" || options.command == "warpx")
    dashes = std::ranges::find(words, "--");
  if (dashes != words.end()) options.after_dashes.assign(dashes + 1, words.end());
  try {
    app.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), words.rend()));
  } catch (const CLI::Success& request) {
    // CLI11 takes -html for -h and more.
    for (const std::string& word : words) {
      if (word.starts_with("-h") && word != "-h" && word != "-help" &&
          !options.command.starts_with('-'))
        throw UsageError(
            fmt::format("there is no option {}. {}", word,
                        nearest("-" + word, flags_of(*app.get_subcommand(options.command)))));
    }
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (options.command.starts_with('-'))
      throw UsageError(explain(error, app) + "\nSee: jitstager --help");
    throw UsageError(explain(error, *app.get_subcommand(options.command)) + "\nSee: jitstager " +
                     options.command + " --help");
  }
  if (!options.config.empty()) apply_config(app, *app.get_subcommand(options.command), options);
  return options;
}

std::vector<std::string> complete(const std::vector<std::string>& words) {
  Options unused;
  CLI::App app;
  declare_commands(app, unused);
  std::vector<std::string> choices = command_names(app);
  if (words.size() > 1) {
    if (std::ranges::count(choices, words[0]) == 0 ||
        std::find(words.begin(), words.end() - 1, "--") != words.end() - 1) {
      return {};
    }
    const CLI::App& command = *app.get_subcommand(words[0]);
    const CLI::Option* option =
        command.get_option_no_throw(words.size() == 2 ? "name" : words[words.size() - 2]);
    // CLI11 gives an option's choices only in its help, as in TEXT:{a,b}.
    const std::string type = option != nullptr ? option->get_type_name() : "";
    const size_t brace = type.find('{');
    choices.clear();
    if (brace != std::string::npos)
      choices = split(type.substr(brace + 1, type.size() - brace - 2), ',');
    if (words.back().starts_with('-')) choices = flags_of(command);
  }
  std::erase_if(choices, [&words](const std::string& choice) {
    return !words.empty() && !choice.starts_with(words.back());
  });
  return choices;
}

}  // namespace jitstager::apps
