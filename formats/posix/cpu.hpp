// Lets hot code use newer instructions, in a build that runs on any CPU.
#pragma once

/// Marks a function that `with_newest_instructions` must compile as a part of its caller.
#define JITSTAGER_INLINE [[gnu::always_inline]] inline

namespace jitstager::posix {

#ifdef __x86_64__
/// Marks a function that is compiled, with all that it calls, for a CPU that has_avx2().
#define JITSTAGER_AVX2 [[gnu::target("avx2,fma,bmi,bmi2,lzcnt,popcnt"), gnu::flatten]]

inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

template <class Work>
JITSTAGER_AVX2 auto with_avx2(const Work& work) {
  return work();
}
#endif

/// Returns work(). That is compiled twice on x86-64: for any CPU, and for one with AVX2, FMA and
/// BMI. Only what is inlined into it gains. Clang 19's `target_clones` would do the same, but
/// leaves out inline functions that only a clone uses.
template <class Work>
auto with_newest_instructions(const Work& work) {
#ifdef __x86_64__
  if (has_avx2()) return with_avx2(work);
#endif
  return work();
}

}  // namespace jitstager::posix
