// The two kinds of work: a kernel's launch, and a copy or fill.
#pragma once

#include "block.hpp"
#include "pages.hpp"

namespace unigpu::detail::cpu {

// Fills shared memory before a launch. As a float or a double it is a NaN, and as an index, huge.
constexpr int kSharedPoison = 0xff;

class Launch : public Work {
 public:
  Launch(const Function& function, const BlockContext& shape, size_t shared_bytes, unsigned cores)
      : function_(function),
        module_(function.module->shared_from_this()),
        context_(shape),
        shared_bytes_(shared_bytes) {
    count = uint64_t{shape.grid[0]} * shape.grid[1] * shape.grid[2];
    items_per_claim = std::clamp<uint64_t>(count / (cores * 128), 1, 256);
    const auto& parameters = function.parameters;
    if (parameters.empty()) return;
    const size_t nbytes = parameters.back().offset + parameters.back().size;
    // A type's size is a multiple of its alignment.
    size_t alignment = 64;
    for (const Extent& parameter : parameters)
      alignment = std::max(alignment, parameter.size & -parameter.size);
    values_.resize((nbytes + alignment) / sizeof(uintptr_t) + 1);
    char* const start = reinterpret_cast<char*>(round_up(uintptr_t(values_.data()), alignment));
    pointers_.reserve(parameters.size());
    for (const Extent& parameter : parameters) {
      char* value = start + parameter.offset;
      memcpy(value, shape.parameters[pointers_.size()], parameter.size);
      pointers_.push_back(value);
    }
    context_.parameters = pointers_.data();
  }

  bool mentions(uintptr_t begin, uintptr_t end) const override {
    return std::any_of(values_.begin(), values_.end(),
                       [&](uintptr_t word) { return word >= begin && word < end; });
  }

 protected:
  void enter(Block& block) override {
    block.work = this;
    block.function = &function_;
    block.context = context_;
    block.observer = nullptr;
    unigpu_cpu_thread_locals = block.thread_locals = module_->thread_locals();
    poison_shared(block, kSharedPoison);
  }

  void run(Block& block, uint64_t item) override {
    const unsigned* grid = context_.grid;
    const uint64_t row = item < grid[0] ? 0 : item / grid[0];
    block.context.block_index[0] = item - row * grid[0];
    block.context.block_index[1] = row % grid[1];
    block.context.block_index[2] = row / grid[1];
    block.run();
  }

  Failure describe(const Escape& escape, const Block& block) const override {
    std::string what;
    if (escape.signal == SIGILL || escape.signal == SIGTRAP) {
      what = "trap";
    } else if (escape.signal == SIGFPE) {
      what = "arithmetic fault";
    } else if (block.stacks.has_guard_at(escape.address)) {
      what = format("stack overflow: a thread may use %zu KiB", kKernelStackBytes >> 10);
    } else {
      what = escape.code == SI_KERNEL
                 ? "illegal memory access at a misaligned or invalid address"
                 : format("illegal memory access at address 0x%lx", uintptr_t(escape.address));
      if (!is_checked) what += ". The device cpu+check can say more";
    }
    return block.failure(block.thread(), escape.instruction, Cause::kFault, what);
  }

  template <class Visit>
  void for_each_shared_variable(Visit visit) const {
    for (const Extent& variable : function_.shared_variables) visit(variable);
    if (function_.uses_dynamic_shared) visit(Extent{module_->layout.dynamic_shared, shared_bytes_});
  }

  // So that a kernel cannot come to rely on zeros, or on what an earlier launch left.
  void poison_shared(Block& block, int poison) const {
    for_each_shared_variable([&](const Extent& variable) {
      memset(block.thread_locals + variable.offset, poison, variable.size);
    });
  }

  const Function& function_;
  const std::shared_ptr<Module> module_;
  BlockContext context_;
  const size_t shared_bytes_;
  std::vector<uintptr_t> values_;
  std::vector<void*> pointers_;
};

// A copy, or a fill if there is no source.
class Transfer : public Work {
 public:
  Transfer(char* destination, const char* source, int value, size_t nbytes)
      : destination_(destination), source_(source), value_(value), nbytes_(nbytes) {
    count = (nbytes + kPieceBytes - 1) / kPieceBytes;
  }

  bool mentions(uintptr_t begin, uintptr_t end) const override {
    return uintptr_t(destination_) < end && uintptr_t(destination_) + nbytes_ > begin;
  }

 protected:
  static constexpr size_t kPieceBytes = 2 << 20;

  void run(Block&, uint64_t item) override {
    const size_t offset = item * kPieceBytes, nbytes = std::min(kPieceBytes, nbytes_ - offset);
    if (source_) {
      memcpy(destination_ + offset, source_ + offset, nbytes);
    } else {
      memset(destination_ + offset, value_, nbytes);
    }
  }

  const char* name() const { return source_ ? "a copy" : "a fill"; }

  Failure describe(const Escape& escape, const Block&) const override {
    return {format("%s of %zu bytes made an illegal memory access at address 0x%lx", name(),
                   nbytes_, uintptr_t(escape.address)),
            {}};
  }

  char* const destination_;
  const char* const source_;
  const int value_;
  const size_t nbytes_;
};

}  // namespace unigpu::detail::cpu
