// How the engine's functions are exported to Python (engine.py).
//
// Each function returns a Status. Streams, events and modules are handles that are looked up, so
// a stale one is an error and not a crash.
#pragma once

#include "../state.hpp"

// Defines an exported function whose exceptions become its status.
#define UNIGPU_API(name, ...) \
  extern "C" __attribute__((visibility("default"))) Status unigpu_cpu_##name(__VA_ARGS__) try
#define UNIGPU_END                \
  catch (const std::exception&) { \
    return status_of_exception(); \
  }
