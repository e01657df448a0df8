// FakeService's work on blocks and steps, in place of block_store.cpp and the Storer.
#include "tests/simulator/job.hpp"
#include "tests/simulator/model_snippet.hpp"

namespace jitstager::simulator {

// ---- Workers ----

void FakeService::work(World::Task done) {
  ++works_under_way_;
  const double seconds = world_.random().between(0, context_.scenario.work_seconds);
  world_.after(process_, seconds, [this, done = std::move(done)] {
    --works_under_way_;
    note_progress();
    done();
  });
}

void FakeService::write(World::Task done) {
  world_.after(process_, std::max(0.0, context_.disk.hung_until - world_.now()),
               [this, done = std::move(done)] { work(done); });
}

void FakeService::queue_for_storing(World::Task task) {
  storing_.push_back(std::move(task));
  if (storing_.size() == 1) world_.after(process_, 0, storing_.front());
}

void FakeService::finish_storing(std::optional<stager::Event> result) {
  storing_.pop_front();
  if (!storing_.empty()) world_.after(process_, 0, storing_.front());
  handle(result ? std::move(*result) : tick());
}

// ---- Blocks ----

void FakeService::run(const action::Pull& pull) {
  const stager::Grant& grant = pull.grant;
  Block& block = shards_.at(grant.stream)[grant.step][grant.rank];
  if (pull.frame) block.frame = *pull.frame;
  block.is_mapped = mapped_.contains(pull.connection);
  if (block.is_mapped) {
    const wire::Frame& frame = block.frame;
    if (frame.spill_path.empty() || context_.disk.spills.contains({frame.tap, frame.local_step}))
      return note_pulled(grant);
    events_.emplace_back(event::Pulled{grant, "its spill file is gone"});
    return;
  }
  const Conversation* conversation = active(pull.connection);
  if (conversation == nullptr) return;
  // A read over the fabric needs a tap that runs, and is still on this connection.
  Link* link = conversation->link;
  world_.send(process_, link->tap->process(), link->to_tap, [this, link, grant] {
    if (!link->tap->is_on(*link) || link->is_broken) return;
    world_.send(link->tap->process(), process_, link->to_stager, [this, link, grant] {
      if (!conversations_.contains(link->id)) return;
      note_progress();
      note_pulled(grant);
      handle(tick());
    });
  });
}

void FakeService::note_pulled(const stager::Grant& grant) {
  if (shards_.contains(grant.stream))
    shards_[grant.stream][grant.step][grant.rank].is_pulled = grant.is_last;
  events_.emplace_back(event::Pulled{grant});
}

void FakeService::run(const action::Cook& order) {
  if (!shards_.at(order.session).at(order.step).at(order.rank).is_pulled)
    fail("rank {}'s block of step {} is cooked before it is pulled", order.rank, order.step);
  work([this, order] {
    if (!shards_.contains(order.session)) return handle(tick());
    handle(cook(order, shards_[order.session].at(order.step).at(order.rank)));
  });
}

event::Cooked FakeService::cook(const action::Cook& order, Block& block) const {
  const Scenario& scenario = context_.scenario;
  const wire::Frame& frame = block.frame;
  event::Cooked result{.session = order.session, .step = order.step, .rank = order.rank};
  stager::StepMetadata metadata = metadata_of(frame, order.version);
  context_.checker.check_operator(frame, order.version.number);
  const bool is_raw = frame.version == 0;
  if (!frame.dropped) metadata.summary.records_out = frame.sections.at(0).rows;
  if (scenario.has_features && metadata.problem.empty() && is_raw) {
    if (!order.features) return result;
    const features::FeatureSet& given = order.features->feature_set;
    if (given.step != order.step)
      fail("step {} is cooked with the features for step {}", order.step, given.step);
    const features::Pass pass = pass_with(scenario, given);
    metadata.is_only_summarised = pass != features::Pass::final;
    if (scenario.remembers)
      metadata.feature_summary = remember(frame, pass, given, order.features->remembered.get());
    result.has_own_values = true;
  } else if (scenario.has_features && metadata.problem.empty()) {
    result.tap_values =
        block.is_mapped ? event::TapValues::also_mapped : event::TapValues::only_at_tap;
  }
  if (!metadata.is_only_summarised)
    block.cooked = {{frame.tap, frame.local_step}, is_raw ? order.version.number : frame.version};
  result.metadata = std::move(metadata);
  return result;
}

void FakeService::run(const action::SendRemembered& send) {
  work([this, send] {
    const features::RememberedTable nothing;
    features::RememberedTable& at_tap = rows_at_tap_[send.connection];
    const features::RememberedUpdate update =
        (send.table ? *send.table : nothing).update_for(at_tap, send.ids);
    at_tap = at_tap.updated(update, 0);
    run(action::ToTap{send.connection, wire::RememberedRows{send.step, to_binary(update)}});
    handle(tick());
  });
}

void FakeService::run(const action::CountValues& count) {
  work([this, session = count.session] {
    handle(event::ValuesCounted{session, counts_of_one_block()});
  });
}

void FakeService::run(const action::WriteBlock& order) {
  Block& block = shards_.at(order.session).at(order.step).at(order.rank);
  if (!order.reservation) block.cooked.reset();
  if (order.first_row != order.rank)
    fail("rank {}'s record of step {} goes to row {}", order.rank, order.step, order.first_row);
  queue_for_storing([this, written = event::BlockWritten{order.session, order.step, order.rank}] {
    write([this, written] { finish_storing(written); });
  });
}

// ---- Storing a step, which all stagers do together ----

void FakeService::run(const action::Store& store) {
  std::vector<CookedBlock> own;
  if (shards_.contains(store.session)) {
    for (const auto& [rank, block] : shards_[store.session][store.step]) {
      if (block.cooked) own.push_back(*block.cooked);
    }
  }
  queue_for_storing([this, store, own] {
    if (rank_ != 0) return follow_store(store.job, own);
    write([this, store, own] { lead_store(store, own); });
  });
}

void FakeService::lead_store(const action::Store& store, const std::vector<CookedBlock>& own) {
  const event::Stored no_room{.session = store.session, .failure = "the disk is full"};
  const bool is_full = context_.is_disk_full();
  const bool is_wanted = !is_full && job_.run_state().validate(store.request->metadata);
  for (uint32_t other = 1; other < job_.size(); ++other) {
    job_.send(0, other, [&stager = job_.at(other), job = store.job, is_wanted] {
      stager.collectives_[job].is_wanted = is_wanted;
      stager.poll_collective();
    });
  }
  if (is_full) return finish_storing(no_room);
  if (!is_wanted) return finish_storing(event::Stored{.session = store.session, .is_gap = true});
  context_.checker.check_trigger(store.request->metadata.summary,
                                 store.request->step_features.is_quiet);
  collectives_[store.job].parts[0] = own;
  awaited_collective_ = [this, store, no_room] {
    if (collectives_[store.job].parts.size() < job_.size()) return false;
    write([this, store, no_room] {
      if (context_.is_disk_full()) return finish_storing(no_room);
      std::vector<CookedBlock> all;
      for (const auto& [stager, part] : collectives_[store.job].parts)
        all.insert(all.end(), part.begin(), part.end());
      job_.run_state().commit(store.request->metadata, std::move(all));
      // The directory is synced after the rename, so a kill can come before anyone hears of it.
      write([this, session = store.session] { finish_storing(event::Stored{session}); });
    });
    return true;
  };
  poll_collective();
}

void FakeService::follow_store(uint64_t job, const std::vector<CookedBlock>& own) {
  awaited_collective_ = [this, job, own] {
    const std::optional<bool> is_wanted = collectives_[job].is_wanted;
    if (!is_wanted) return false;
    write([this, job, own, is_wanted] {
      if (*is_wanted) {
        job_.send(rank_, 0, [this, job, own] {
          job_.at(0).collectives_[job].parts[rank_] = own;
          job_.at(0).poll_collective();
        });
      }
      finish_storing();
    });
    return true;
  };
  poll_collective();
}

void FakeService::poll_collective() {
  if (awaited_collective_ && awaited_collective_()) awaited_collective_ = nullptr;
}

}  // namespace jitstager::simulator
