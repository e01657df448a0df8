#include "jit/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "formats/posix/clock.hpp"
#include "formats/posix/error.hpp"
#include "jit/default_arithmetic.hpp"
#include "jit/kernel_call.h"

namespace jitstager::jit {
namespace {

std::vector<double>& gather_attributes(const wire::StepInfo& info, std::vector<double>& numbers) {
  numbers.clear();
  for (const wire::Attribute& attribute : info.attributes) {
    if (!attribute.text) numbers.push_back(attribute.number);
  }
  return numbers;
}

/// The functions that a kernel calls back. No exception may pass through the kernel, so one is kept
/// in `failure` and rethrown afterwards.
struct KernelCallbacks {
  const KernelContext& context;
  std::vector<features::Sites>& sites;
  std::exception_ptr failure;

  void attach_to(KernelCall& call) {
    call.host = this;
    call.is_near = is_near;
    call.was_kept = was_kept;
    call.is_listed = is_listed;
    call.found_site = found_site;
    for (size_t s = 0; context.lookups != nullptr && s < context.lookups->sites.size(); ++s)
      call.searchable |= context.lookups->sites[s] ? 1ULL << s : 0;
  }

  static int is_near(void* self, int sites, double x, double y, double z, double radius) {
    const Lookups* lookups = static_cast<KernelCallbacks*>(self)->context.lookups;
    if (lookups == nullptr || !lookups->sites[sites]) return 0;
    return lookups->sites[sites]->finds({x, y, z}, radius) ? 1 : 0;
  }
  static int was_kept(void* self, long long id) {
    const Lookups* lookups = static_cast<KernelCallbacks*>(self)->context.lookups;
    return lookups != nullptr && lookups->ids.contains(id) ? 1 : 0;
  }
  static int is_listed(void* self, long long id) {
    const Lookups* lookups = static_cast<KernelCallbacks*>(self)->context.lookups;
    return lookups != nullptr &&
                   std::ranges::binary_search(lookups->listed, static_cast<uint64_t>(id))
               ? 1
               : 0;
  }
  static void found_site(void* self, int sites, double x, double y, double z) {
    KernelCallbacks& host = *static_cast<KernelCallbacks*>(self);
    try {
      host.sites[sites].add({x, y, z}, host.context.info.box);
    } catch (...) {
      host.failure = std::current_exception();
    }
  }
};

KernelCall call_for(const KernelContext& context, const std::vector<double>& attributes,
                    double deadline) {
  const wire::Box& box = context.info.box;
  const auto inverse = box.inverse_cell();
  KernelCall call{};
  call.index = static_cast<long long>(context.step);
  call.timestep = context.info.timestep;
  call.time = context.info.time.value_or(NAN);
  for (size_t axis = 0; axis < 3; ++axis) {
    call.lo[axis] = box.lo[axis];
    call.hi[axis] = box.hi[axis];
    call.periodic[axis] = box.periodic(axis) ? 1 : 0;
    std::ranges::copy(box.cell[axis], call.cell[axis]);
    std::ranges::copy(inverse[axis], call.inverse_cell[axis]);
    // Without a box there are no bounds and no lengths. Nothing is tilted or periodic either.
    if (box.shape == wire::Box::Shape::none)
      call.lo[axis] = call.hi[axis] = call.cell[axis][axis] = NAN;
  }
  call.attributes = attributes.data();
  call.arguments = context.arguments.data();
  call.expired = [](KernelCall* asking) { return posix::steady_time() > asking->deadline ? 1 : 0; };
  call.deadline = deadline;
  return call;
}

wire::Faults faults_of(uint64_t count, int first) {
  return {count, static_cast<uint32_t>(first >> 8), static_cast<wire::FaultKind>(first & 0xff)};
}

/// For a call that took no records.
wire::Faults faults_of(const KernelCall& call) {
  return faults_of(call.first_fault != 0 ? 1 : 0, call.first_fault);
}

}  // namespace

Kernel::Kernel(Compilation compilation, const KernelPlan& plan)
    : compilation_(std::move(compilation)),
      needs_marks_(compilation_.has_batch || plan.strategy == wire::Strategy::two_pass) {
  compilation_.require_made_for(plan);
  code_ = provider().link(compilation_.object);
}

uint64_t Kernel::rows_in(size_t column, const Progress& progress) const {
  const size_t first_side = compilation_.output.size();
  return column >= first_side && column < first_side + compilation_.needs.ids()
             ? progress.records_in
             : progress.kept;
}

bool Kernel::run(const KernelContext& context, std::span<const char* const> arrays, uint64_t count,
                 std::span<char* const> outputs, double deadline, Scratch& scratch,
                 Progress& progress) const {
  if (context.arguments.size() != compilation_.arguments.size())
    throw Error("the kernel was not given its features");
  const DefaultArithmetic arithmetic;
  if (needs_marks_) scratch.marks.assign(count, 0);
  scratch.outputs.clear();
  for (size_t c = 0; c < outputs.size(); ++c) {
    scratch.outputs.push_back(outputs[c] +
                              rows_in(c, progress) * width(compilation_.buffers[c].type));
  }
  progress.sites.resize(compilation_.needs.sites.size());
  KernelCallbacks host{context, progress.sites};

  KernelCall call =
      call_for(context, gather_attributes(context.info, scratch.attributes), deadline);
  call.task = context.only_summarises ? task_summarise : task_cook;
  call.count = static_cast<long long>(count);
  call.arrays = arrays.data();
  call.outputs = scratch.outputs.data();
  call.marks = scratch.marks.data();
  host.attach_to(call);
  call.given = context.given.empty() ? nullptr : context.given.data();
  call.faults = static_cast<long long>(progress.faults.count);
  call.first_fault = static_cast<int>(progress.faults.line << 8 | uint8_t(progress.faults.kind));
  call.runaways = static_cast<int>(progress.runaways);
  code_->call(call);
  if (host.failure) std::rethrow_exception(host.failure);
  if (call.abandoned != 0) return false;

  progress.records_in += count;
  progress.kept += call.kept;
  progress.mixed_tiles += call.mixed_tiles;
  progress.faults = faults_of(call.faults, call.first_fault);
  progress.runaways = call.runaways;
  return true;
}

std::vector<wire::TestCost> Kernel::time_tests(const KernelContext& context,
                                               std::span<const char* const> arrays, uint64_t count,
                                               Scratch& scratch) const {
  constexpr uint64_t records_per_sample = 512;
  constexpr uint64_t least_sample = 32;
  const uint64_t sample = std::min<uint64_t>(count / records_per_sample, window_size / 2);
  if (compilation_.tests.empty() || sample < least_sample) return {};
  const DefaultArithmetic arithmetic;
  std::vector<features::Sites> no_sites;
  KernelCallbacks host{context, no_sites};
  KernelCall call =
      call_for(context, gather_attributes(context.info, scratch.attributes), INFINITY);
  host.attach_to(call);
  call.task = task_test;
  call.count = static_cast<long long>(std::min<uint64_t>(count, UINT32_MAX));
  call.arrays = arrays.data();
  call.sample_size = static_cast<int>(sample);
  const auto time_of = [&](int test) {
    call.test = test;
    const double start = posix::steady_time();
    code_->call(call);
    return posix::steady_time() - start;
  };
  // No test has this number, so this is the time of the call itself.
  const double overhead = std::min(time_of(-1), time_of(-1));
  std::vector<wire::TestCost> costs;
  for (const std::string& text : compilation_.tests) {
    // The first run fills the cache.
    const int test = static_cast<int>(costs.size());
    const double seconds = std::max(0.0, std::min(time_of(test), time_of(test)) - overhead);
    costs.push_back({text, seconds / static_cast<double>(sample),
                     static_cast<double>(call.kept) / static_cast<double>(sample)});
  }
  return costs;
}

wire::Table Kernel::cook(const KernelContext& context, const wire::Table& raw, Progress& progress,
                         double time_limit, wire::Table* sides,
                         const std::filesystem::path& scratch_directory) const {
  // Two tables, so that the side columns can be freed before the records.
  wire::Table cooked = wire::Table::allocate(compilation_.output, raw.rows, scratch_directory);
  const wire::Table side =
      wire::Table::allocate(compilation_.needs.side_columns(), raw.rows, scratch_directory);
  std::vector<char*> buffers = cooked.columns;
  buffers.insert(buffers.end(), side.columns.begin(), side.columns.end());
  Progress own{.faults = progress.faults, .runaways = progress.runaways};
  Scratch scratch;
  if (!run(context, raw.columns, raw.rows, buffers, posix::steady_time() + time_limit, scratch,
           own)) {
    own.runaways = runaways_to_give_up;
    if (own.faults.count == 0) own.faults.kind = wire::FaultKind::time_limit;
    run(context, raw.columns, raw.rows, buffers, INFINITY, scratch, own);
  }
  cooked.rows = own.kept;
  own.kept += progress.kept;
  own.records_in += progress.records_in;
  own.mixed_tiles += progress.mixed_tiles;
  progress = std::move(own);
  if (sides != nullptr) *sides = side;
  return cooked;
}

KernelCall Kernel::run_without_records(int task, const KernelContext& context, void* results,
                                       const KernelRequest* request) const {
  const DefaultArithmetic arithmetic;
  std::vector<double> attributes;
  KernelCall call = call_for(context, gather_attributes(context.info, attributes), INFINITY);
  call.task = task;
  call.results = results;
  call.request = request;
  code_->call(call);
  return call;
}

std::vector<double> Kernel::evaluate(const KernelContext& context) const {
  std::vector<double> results(compilation_.arguments.size() - compilation_.parameters.size());
  if (!results.empty()) run_without_records(task_evaluate, context, results.data());
  return results;
}

Steered Kernel::steer(const KernelContext& context) const {
  Steered steered{context.arguments};
  const KernelCall call = run_without_records(task_steer, context, steered.arguments.data());
  steered.faults = faults_of(call);
  if (steered.faults.count > 0) steered.arguments = context.arguments;
  for (size_t a = 0; a < compilation_.needs.alerts.size(); ++a) {
    if ((call.alerts >> a & 1) != 0) steered.alerts.push_back(compilation_.needs.alerts[a]);
  }
  steered.asks_to_stop = (call.alerts >> FeatureUses::stop_bit & 1) != 0;
  return steered;
}

std::vector<double> Kernel::series(const KernelContext& context, wire::Faults& faults) const {
  std::vector<double> values(compilation_.needs.series.size() +
                             (compilation_.needs.has_trigger ? 1 : 0));
  if (!values.empty()) faults = faults_of(run_without_records(task_series, context, values.data()));
  return values;
}

bool Kernel::schedule(const Arguments& arguments, const KernelRequest& request,
                      const std::vector<wire::Attribute>& attributes, wire::Faults& faults) const {
  wire::StepInfo info{.timestep = request.timestep};
  for (const std::string& name : compilation_.attributes) {
    const auto found = std::ranges::find(attributes, name, &wire::Attribute::name);
    info.attributes.push_back({name, found != attributes.end() ? found->number : NAN});
  }
  double answer = 0;
  faults = faults_of(run_without_records(
      task_schedule, {static_cast<uint64_t>(request.step), info, arguments}, &answer, &request));
  return answer != 0;
}

std::vector<unsigned char> Kernel::judge_pairs(const KernelContext& context,
                                               std::span<const char* const> arrays,
                                               const wire::Table& pairs, double time_limit,
                                               wire::Faults& faults) const {
  const DefaultArithmetic arithmetic;
  std::vector<unsigned char> marks(pairs.rows);
  std::vector<double> attributes;
  KernelCall call = call_for(context, gather_attributes(context.info, attributes),
                             posix::steady_time() + time_limit);
  call.task = task_pairs;
  call.count = static_cast<long long>(pairs.rows);
  call.arrays = arrays.data();
  call.marks = marks.data();
  call.firsts = pairs.values<unsigned long long>(0);
  call.seconds = pairs.values<unsigned long long>(1);
  call.distances = pairs.values<double>(2);
  code_->call(call);
  if (call.abandoned != 0) throw Error("PAIR took too long, and was given up");
  faults = faults_of(call.faults, call.first_fault);
  return marks;
}

}  // namespace jitstager::jit
