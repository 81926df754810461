// What takes the place of cuComplex.h under `translate_cucomplex`: its names, for complex<T>.
#pragma once

#include <cupy/complex.cuh>

using cuFloatComplex = complex<float>;
using cuComplex = complex<float>;
using cuDoubleComplex = complex<double>;

#define make_cuFloatComplex cuFloatComplex
#define make_cuComplex cuFloatComplex
#define make_cuDoubleComplex cuDoubleComplex
#define cuComplexDoubleToFloat cuFloatComplex
#define cuComplexFloatToDouble cuDoubleComplex

// Either spelling takes either precision.
#define cuCreal(z) real(z)
#define cuCimag(z) imag(z)
#define cuConj(z) conj(z)
#define cuCabs(z) abs(z)
#define cuCadd(z, w) ((z) + (w))
#define cuCsub(z, w) ((z) - (w))
#define cuCmul(z, w) ((z) * (w))
#define cuCdiv(z, w) ((z) / (w))
#define cuCfma(z, w, v) ((z) * (w) + (v))

#define cuCrealf cuCreal
#define cuCimagf cuCimag
#define cuConjf cuConj
#define cuCabsf cuCabs
#define cuCaddf cuCadd
#define cuCsubf cuCsub
#define cuCmulf cuCmul
#define cuCdivf cuCdiv
#define cuCfmaf cuCfma
