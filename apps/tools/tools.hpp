// The commands that launch runs or read files. Each returns the exit status.
#pragma once

#include "apps/cli/options.hpp"

namespace jitstager::apps {

int replay(const Options& options);
int run_lammps(const Options& options);
int run_warpx(const Options& options);
int run_program(const Options& options);
int stage(const Options& options);
int apply(const Options& options);
int remove(const Options& options);
int check(const Options& options);
int doctor(const Options& options);
int list_run(const Options& options);
int export_run(const Options& options);
int subscribe(const Options& options);
int verify(const Options& options);
int recover_run(const Options& options);

}  // namespace jitstager::apps
