// Spells the fields of a kernel's structs as integers, as signature.h does its parameters.
//
// C++ cannot list a struct's fields, but it can tell whether one of a given name exists. So unigpu
// writes a finder for each name that it saw in the source. A field that has none stays unknown.
// unigpu/_compiler/catalog/probes.py reads the rows.
#ifndef UNIGPU_FIELDS_H_
#define UNIGPU_FIELDS_H_

#include <unigpu/signature.h>

template <class Struct, int Number, class = void>
struct unigpu_field {
  using unigpu_type = void;
  static constexpr unsigned long long unigpu_offset = 0;
};

// A pointer to a member exists only for a public field that is not a bit-field.
template <class Struct, class Field, class Owner>
unigpu::detail::enable_if_t<sizeof(Field[1]) && __is_trivially_copyable(Struct)> unigpu_if_field(
    Field Owner::*);

#if defined(UNIGPU_CUDA)
#define UNIGPU_OFFSET(name) ((size_t)__INTADDR__(&((unigpu_struct*)0)->name))
#define UNIGPU_ANY_LAYOUT(...) __VA_ARGS__
#else
#define UNIGPU_OFFSET(name) __builtin_offsetof(unigpu_struct, name)
#define UNIGPU_ANY_LAYOUT(...)                                                            \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Winvalid-offsetof\"") \
      __VA_ARGS__ _Pragma("GCC diagnostic pop")
#endif

#define UNIGPU_FIELD_FINDER(number, name)                                                   \
  UNIGPU_ANY_LAYOUT(                                                                        \
      template <class unigpu_struct>                                                        \
      struct unigpu_field<unigpu_struct, number,                                            \
                          decltype(unigpu_if_field<unigpu_struct>(&unigpu_struct::name))> { \
        using unigpu_type = decltype(unigpu_struct::name);                                  \
        static constexpr unsigned long long unigpu_offset = UNIGPU_OFFSET(name);            \
      };)

namespace unigpu {
namespace detail {
namespace signature {

template <number... First, number... Second>
__device__ numbers<First..., Second...> operator+(numbers<First...>, numbers<Second...>);

// Count consecutive numbers, starting at First.
template <number First, number Count>
struct range {
  using type = decltype(typename range<First, Count / 2>::type() +
                        typename range<First + Count / 2, Count - Count / 2>::type());
};
template <number First>
struct range<First, 0> {
  using type = numbers<>;
};
template <number First>
struct range<First, 1> {
  using type = numbers<First>;
};

// Five numbers for each field of T, which lies at Offset in the parameter numbered Index.
template <class T, number Index, number Offset, int Finders,
          bool IsStruct = element<T>::kind == record>
struct rows {
  using type = numbers<Index, Offset, element<T>::kind, element<T>::lane_size, element<T>::size>;
};
template <number Index, number Offset, int Finders>
struct rows<void, Index, Offset, Finders, false> {
  using type = numbers<>;
};

// Halving the finders keeps the depth of templates small.
template <class Struct, number Index, number Offset, int Finders, int First, int Count>
struct found {
  template <int From, int Length>
  using part = typename found<Struct, Index, Offset, Finders, From, Length>::type;
  using type = decltype(part<First, Count / 2>() + part<First + Count / 2, Count - Count / 2>());
};
template <class Struct, number Index, number Offset, int Finders, int First>
struct found<Struct, Index, Offset, Finders, First, 1>
    : rows<typename unigpu_field<Struct, First>::unigpu_type, Index,
           Offset + unigpu_field<Struct, First>::unigpu_offset, Finders> {};

// Of an array of structs only the first is described. The rest count as unknown bytes.
template <class T, number Index, number Offset, int Finders>
struct rows<T, Index, Offset, Finders, true> {
  using Struct = typename innermost<T>::type;
  using known = typename found<Struct, Index, Offset, Finders, 0, Finders>::type;
  static constexpr number skipped = is_one_of<known, numbers<>>::value ? 0 : sizeof(Struct);
  using type =
      decltype(known() + numbers<Index, Offset + skipped, opaque, 0, sizeof(T) - skipped>());
};

template <class T>
struct referent : enable_if<true, T> {};
template <class T>
struct referent<T*> : enable_if<true, T> {};
template <class T>
struct referent<T&> : enable_if<true, T> {};
template <class T, int Rank>
struct referent<View<T, Rank>> : enable_if<true, T> {};

template <int Finders, class Indices, class... Parameters>
struct fields;
template <int Finders, number... Indices, class... Parameters>
struct fields<Finders, numbers<Indices...>, Parameters...> {
  template <class T>
  using struct_or_void = conditional_t<element<T>::kind == record, T, void>;
  using type = decltype((numbers<>() + ... +
                         typename rows<struct_or_void<typename referent<Parameters>::type>, Indices,
                                       0, Finders>::type()));
};

}  // namespace signature
}  // namespace detail
}  // namespace unigpu

template <int Finders, class... Parameters>
__device__ typename unigpu::detail::signature::fields<
    Finders, typename unigpu::detail::signature::range<0, sizeof...(Parameters)>::type,
    Parameters...>::type
unigpu_fields_of_kernel(void (*)(Parameters...));

template <int Finders, class T>
__device__
    typename unigpu::detail::signature::fields<Finders, unigpu::detail::signature::numbers<0>,
                                               T*>::type
    unigpu_fields_of_variable(T*);

#endif  // UNIGPU_FIELDS_H_
