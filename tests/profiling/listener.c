// Prints each range that it hears of: as a profiler that NVTX attaches, or in place of rocTX.
#include <stddef.h>
#include <stdio.h>

static int say(const char* what, const char* name) {
  printf("%s%s\n", what, name);
  return fflush(stdout);
}

int roctxRangePushA(const char* name) { return say("push ", name); }
int roctxRangePop(void) { return say("pop", ""); }

// The numbers and the table are those of nvtxTypes.h.
enum { CALLBACKS = 1, CORE = 1, RANGE_PUSH_A = 9, RANGE_POP = 11 };
struct Callbacks {
  size_t size;
  int (*function_table)(int module, void**** slots, unsigned* count);
};

int InitializeInjectionNvtx2(const struct Callbacks* (*export_table)(unsigned)) {
  void*** slots;
  unsigned count;
  if (!export_table(CALLBACKS)->function_table(CORE, &slots, &count)) return 0;
  *slots[RANGE_PUSH_A] = (void*)roctxRangePushA;
  *slots[RANGE_POP] = (void*)roctxRangePop;
  return 1;
}
