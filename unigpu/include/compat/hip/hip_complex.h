// HIP's complex numbers are CUDA's under other names.
#pragma once

#include <hip/hip_runtime.h>
#include <cuComplex.h>

typedef cuComplex hipComplex;
typedef cuFloatComplex hipFloatComplex;
typedef cuDoubleComplex hipDoubleComplex;

#define make_hipComplex make_cuComplex
#define make_hipFloatComplex make_cuFloatComplex
#define make_hipDoubleComplex make_cuDoubleComplex
#define hipComplexFloatToDouble cuComplexFloatToDouble
#define hipComplexDoubleToFloat cuComplexDoubleToFloat
#define hipCrealf cuCrealf
#define hipCreal cuCreal
#define hipCimagf cuCimagf
#define hipCimag cuCimag
#define hipConjf cuConjf
#define hipConj cuConj
#define hipCaddf cuCaddf
#define hipCadd cuCadd
#define hipCsubf cuCsubf
#define hipCsub cuCsub
#define hipCmulf cuCmulf
#define hipCmul cuCmul
#define hipCdivf cuCdivf
#define hipCdiv cuCdiv
#define hipCabsf cuCabsf
#define hipCabs cuCabs
#define hipCfmaf cuCfmaf
#define hipCfma cuCfma

__device__ __forceinline__ float hipCsqabsf(hipFloatComplex z) { return z.x * z.x + z.y * z.y; }
__device__ __forceinline__ double hipCsqabs(hipDoubleComplex z) { return z.x * z.x + z.y * z.y; }
