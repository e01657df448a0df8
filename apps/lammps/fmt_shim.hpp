// Goes ahead of Debian's LAMMPS headers. They were written for fmt 8, and name a function that fmt
// 9 has dropped; they compile once it is declared, as long as nothing calls LAMMPS's formatting
// overloads. LAMMPS's own sources have their own fmt, and need none of this.
#pragma once

#include <fmt/format.h>

#if FMT_VERSION >= 90000
namespace fmt {
template <class... Arguments, class Format>
format_args make_args_checked(const Format& format, const Arguments&... arguments);
}
#endif
