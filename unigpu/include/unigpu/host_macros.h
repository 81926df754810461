// Stands in for the host's headers in a file with host code. Real files count on what those bring
// with them, and a macro that was missing would send an #if down another branch.
#pragma once

#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
// The rest of <algorithm> has common words such as `count`, which the file may use for itself.
#include <unigpu/std/min_max.h>

#ifndef __linux__
#define __linux__ 1
#define __unix__ 1
#endif

#ifndef __WORDSIZE
#define __WORDSIZE 64
#endif

#ifndef __BYTE_ORDER
#define __LITTLE_ENDIAN 1234
#define __BIG_ENDIAN 4321
#define __BYTE_ORDER __LITTLE_ENDIAN
#endif

#ifndef BYTE_ORDER
#define LITTLE_ENDIAN 1234
#define BIG_ENDIAN 4321
#define BYTE_ORDER LITTLE_ENDIAN
#endif
