#include "smarttap/held_blocks.hpp"

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/block_pass.hpp"
#include "jit/summarise.hpp"

namespace jitstager::tap {

bool HeldBlocks::may_be_held(const PendingBlock& pending) {
  return pending.raw.schema && !pending.raw.schema->empty() && !pending.cooked.schema &&
         pending.manifest.arrays.empty() && !pending.dropped && pending.remark.empty();
}

PendingBlock* HeldBlocks::advance(bool lets_go, double time_limit) {
  if (blocks_.empty()) return nullptr;
  PendingBlock& oldest = blocks_.front();
  return lets_go || !may_be_held(oldest) || work_on(oldest, time_limit) ? &oldest : nullptr;
}

void HeldBlocks::pop() {
  blocks_.pop_front();
  bytes_exchanged_ = 0;
}

bool HeldBlocks::work_on(PendingBlock& pending, double time_limit) {
  const HeldKernel held = kernels_.kernel_for_held(pending.step, *pending.raw.schema, pending.info);
  if (!held.kernel) return !held.must_wait;
  if (const auto pass = passes_.find(pending.step); pass != passes_.end()) {
    if (pass->second.features == held.features) return false;
    if (held.kernel->compilation().needs.remembers() &&
        remembered_step_ != held.first_step + pending.step)
      return false;
  }
  try {
    return make_pass(pending, held, time_limit);
  } catch (const std::exception& error) {
    pending.remark = error.what();
    return true;
  }
}

bool HeldBlocks::make_pass(PendingBlock& pending, const HeldKernel& held, double time_limit) {
  const uint64_t step = held.first_step + pending.step;
  const jit::Compilation& compilation = held.kernel->compilation();
  const auto bound = std::make_shared<BoundKernel>(
      BoundKernel{held.version.number,
                  held.first_step,
                  held.kernel,
                  {},
                  jit::Setup(*held.kernel, held.version, rank_, step, pending.info, held.features,
                             held.same_step),
                  held.version.for_rank(rank_).tags,
                  held.version.op.has_window()});
  // The stager finds that too, and reports it.
  if (!bound->setup.misfit.empty()) return true;

  forget_pass(pending.step);
  const uint64_t rows = pending.raw.rows;
  PendingBlock::Part output{{held.kernel, &compilation.buffers},
                            pool_.acquire(compilation.buffers, rows)};
  Buffer& buffer = *output.buffer;
  const wire::Table raw{*pending.raw.schema, rows,
                        pending.raw.buffer ? pending.raw.buffer->columns()
                                           : std::vector<char*>(pending.raw.schema->size())};
  const wire::Table sides{
      compilation.needs.side_columns(),
      0,
      {buffer.columns().begin() + std::ssize(compilation.output), buffer.columns().end()}};
  jit::Scratch scratch;
  const auto run_kernel = [&](const jit::KernelContext& context, const wire::Table& records,
                              jit::Progress& progress) {
    if (!held.kernel->run(context, records.columns, records.rows, buffer.columns(),
                          posix::steady_time() + time_limit, scratch, progress))
      throw Error("its kernel ran past the time limit");
    for (size_t c = 0; c < compilation.buffers.size(); ++c)
      buffer.note_written(c, held.kernel->rows_in(c, progress));
    return sides.slice(0, records.rows);
  };
  jit::Progress progress;
  features::Summary summary;
  run_aside_([&] {
    summary = jit::BlockPass{*held.kernel, bound->setup, raw,          rank_,
                             step,         pending.info, &remembered_, run_kernel}
                  .run(progress);
  });
  output.rows = progress.kept;
  summary.bytes_exchanged = bytes_exchanged_;

  PendingBlock passed{.step = pending.step,
                      .info = pending.info,
                      .cooked = std::move(output),
                      .layout = held.layout,
                      .bound_kernel = bound,
                      .progress = progress,
                      .interval_began = pending.interval_began,
                      .began = pending.began,
                      .blocked = pending.blocked,
                      .overflows = pending.overflows,
                      .kernel_cost = pending.kernel_cost};
  // For the specializer, what the tap's kernel costs the simulation is the copy.
  passed.kernel_cost.kernel_seconds = std::exchange(passed.kernel_cost.copy_seconds, 0);
  const bool is_final = !bound->setup.lacks_features;
  if (!is_final) bytes_exchanged_ = summary.payload_bytes();
  passed.take_summary(std::move(summary), rank_);
  if (!is_final) {
    report_(passed);
    passes_[pending.step] = {std::move(passed.cooked),
                             subjects_of(compilation.needs, sides.slice(0, rows)), held.features};
    return false;
  }
  pool_.note_in_flight(buffer);
  if (pending.raw.buffer) pool_.release_landed(std::move(pending.raw.buffer));
  pending = std::move(passed);
  return true;
}

void HeldBlocks::learn(const wire::RememberedRows& rows) {
  remembered_ = remembered_.updated(from_binary(rows.update), 0);
  remembered_step_ = rows.step;
  bytes_exchanged_ += rows.update.size();
}

const wire::Table* HeldBlocks::subjects(uint64_t step) const {
  const auto pass = passes_.find(step);
  return pass != passes_.end() ? &pass->second.subjects : nullptr;
}

void HeldBlocks::forget_pass(uint64_t step) {
  if (auto pass = passes_.extract(step))
    pool_.release_unsent(std::move(pass.mapped().output.buffer));
}

void HeldBlocks::settle(uint64_t end) {
  while (!passes_.empty() && passes_.begin()->first < end) forget_pass(passes_.begin()->first);
}

void HeldBlocks::start_over() {
  settle(UINT64_MAX);
  remembered_ = {};
  remembered_step_.reset();
}

}  // namespace jitstager::tap
