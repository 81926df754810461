// The part of <stddef.h> that the portability header lacks.
#pragma once

#ifndef offsetof
#if defined(UNIGPU_CUDA)
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#else
#define offsetof(type, member) __builtin_offsetof(type, member)
#endif
#endif
