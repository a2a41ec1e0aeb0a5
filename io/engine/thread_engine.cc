#include "io/engine/engine.h"
#include "io/engine/worker_pool.h"

namespace stage {
namespace {

// Makes ordinary blocking system calls on a pool of threads. It works on every kernel.
class ThreadEngine final : public Engine {
 public:
  std::string_view name() const override { return "threads"; }

  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override {
    // With nothing else to do meanwhile, a trip to another thread would only add latency.
    if (batch.size() == 1 && pool_->in_flight() == 0 && !timeout) {
      execute(*batch[0]);
      done.push_back(batch[0]);
      return;
    }
    const std::size_t before = done.size();
    for_threads_.clear();
    for (Request* request : batch) (request->is_quick() ? done : for_threads_).push_back(request);
    pool_->submit(for_threads_);
    for (Request* request : std::span(done).subspan(before)) execute(*request);
    pool_->collect(done);
    if (done.size() > before) return;
    pool_->wait(-1, timeout);
    pool_->collect(done);
  }

 private:
  const WorkerPool::Owned pool_{new WorkerPool};
  std::vector<Request*> for_threads_;
};

}  // namespace

std::unique_ptr<Engine> open_thread_engine() { return std::make_unique<ThreadEngine>(); }

}  // namespace stage
