// What pair, tuple and array have in common, and structured bindings look for.
#pragma once

#include <unigpu/std/transformations.h>

#if defined(UNIGPU_CUDA) && __has_include(<cuda/std/__cccl/version.h>)
#include <cuda/std/__cccl/version.h>
#endif

namespace std {

// NVIDIA's headers declare both templates too, and before CCCL 3.2 with a parameter pack.
#if defined(CCCL_VERSION) && CCCL_VERSION < 3002000
#define UNIGPU_PACK ...
#else
#define UNIGPU_PACK
#endif

template <class UNIGPU_PACK Tuple>
struct tuple_size;
template <size_t Index, class UNIGPU_PACK Tuple>
struct tuple_element;

namespace unigpu_detail {
template <size_t Index, class Tuple>
struct QualifiedElement {
  static_assert(!is_same_v<Tuple, remove_cv_t<Tuple>>,
                "std::tuple_element: there is no such element");
  using type = qualified_like<Tuple, typename tuple_element<Index, remove_cv_t<Tuple>>::type>;
};
}  // namespace unigpu_detail

// NVIDIA's headers specialise both for `const Tuple` in this namespace, and a second such
// specialisation would be an error. So qualifiers are handled in other ways here.
template <size_t Index, class UNIGPU_PACK Tuple>
struct tuple_element : unigpu_detail::QualifiedElement<Index, Tuple UNIGPU_PACK> {};
#undef UNIGPU_PACK

template <class Tuple>
inline constexpr size_t tuple_size_v = tuple_size<Tuple>::value;
template <size_t Index, class Tuple>
using tuple_element_t = typename tuple_element<Index, Tuple>::type;

namespace unigpu_detail {
// A structured binding of a plain const struct asks too, and must find tuple_size incomplete.
template <class Tuple, class = enable_if_t<is_same_v<Tuple, remove_cv_t<Tuple>>>,
          size_t = sizeof(tuple_size<Tuple>)>
using if_sized = Tuple;
}  // namespace unigpu_detail

#if defined(UNIGPU_CUDA)
#define UNIGPU_QUALIFIED(qualifiers)                                         \
  template <template <class...> class Tuple, class... Types>                 \
  struct tuple_size<qualifiers unigpu_detail::if_sized<Tuple<Types...>>>     \
      : tuple_size<Tuple<Types...>> {};                                      \
  template <template <class, size_t> class Array, class Type, size_t Length> \
  struct tuple_size<qualifiers unigpu_detail::if_sized<Array<Type, Length>>> \
      : tuple_size<Array<Type, Length>> {};
#else
#define UNIGPU_QUALIFIED(qualifiers) \
  template <class Tuple>             \
  struct tuple_size<qualifiers unigpu_detail::if_sized<Tuple>> : tuple_size<Tuple> {};
#endif
UNIGPU_QUALIFIED(const)
UNIGPU_QUALIFIED(volatile)
UNIGPU_QUALIFIED(const volatile)
#undef UNIGPU_QUALIFIED

}  // namespace std

// Expands `each` for the four ways in which std::get may be given an object.
#define UNIGPU_STD_FOR_REFERENCES(each) each(, &) each(const, &) each(, &&) each(const, &&)

// Expands `each` twice, for a constructor that is explicit unless its arguments convert.
#define UNIGPU_STD_IMPLICIT_AND_EXPLICIT(each) each(, true) each(explicit, false)
