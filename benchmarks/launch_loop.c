// The floor for a launch: cuLaunchKernel in a C loop, with saxpy's four arguments.

typedef int (*Launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      void*, void**, void**);

int launch_loop(Launch launch, void* function, void* x, void* y, int n, int count) {
  float a = 1;
  void* params[] = {&a, &x, &y, &n};
  int status = 0;
  for (int i = 0; i < count; ++i) status |= launch(function, 1, 1, 1, n, 1, 1, 0, 0, params, 0);
  return status;
}
