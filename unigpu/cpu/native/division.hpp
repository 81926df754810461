// An integer division by zero gives some value on a GPU, and traps on x86.
#pragma once

#include <signal.h>
#include <ucontext.h>

#include <cstdint>

namespace unigpu::detail::cpu {

#ifdef __x86_64__

// The bytes of an instruction's ModRM field and of the address that follows it.
inline int operand_length(const uint8_t* operand) {
  const int mode = operand[0] >> 6, memory = operand[0] & 7;
  if (mode == 3) return 1;
  const bool has_index = memory == 4;
  const int base = has_index ? operand[1] & 7 : memory;
  const int displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
  return 1 + has_index + displacement;
}

// Completes the `div` or `idiv` that trapped. The most negative number is taken to have been
// divided by -1, and wraps; anything else was divided by zero, and gives all ones.
inline bool complete_division(ucontext_t* context) {
  greg_t* registers = context->uc_mcontext.gregs;
  const uint8_t* code = reinterpret_cast<const uint8_t*>(registers[REG_RIP]);
  int bits = 32;
  for (; *code == 0x66 || *code == 0x67 || *code == 0x64 || *code == 0x2e; ++code) {
    if (*code == 0x66) bits = 16;
  }
  if ((*code & 0xf0) == 0x40 && (*code++ & 8)) bits = 64;
  if ((*code != 0xf6 && *code != 0xf7) || (code[1] >> 3 & 7) < 6) return false;
  if (*code == 0xf6) bits = 8;

  const uint64_t ones = ~uint64_t{0} >> (64 - bits);
  const uint64_t dividend = registers[REG_RAX] & ones;
  const bool wraps = (code[1] >> 3 & 7) == 7 && dividend == ones / 2 + 1;
  const uint64_t quotient = wraps ? dividend : ones, remainder = wraps ? 0 : dividend;
  const uint64_t kept = bits >= 32 ? 0 : ~uint64_t{0xffff};
  if (bits == 8) {
    registers[REG_RAX] = (registers[REG_RAX] & kept) | remainder << 8 | quotient;
  } else {
    registers[REG_RAX] = (registers[REG_RAX] & kept) | quotient;
    registers[REG_RDX] = (registers[REG_RDX] & kept) | remainder;
  }
  registers[REG_RIP] = reinterpret_cast<greg_t>(code + 1 + operand_length(code + 1));
  return true;
}

#else

inline bool complete_division(ucontext_t*) { return false; }

#endif

}  // namespace unigpu::detail::cpu
