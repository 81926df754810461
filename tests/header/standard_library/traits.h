// Answers of <type_traits> and <limits> for many types, as numbers that two libraries can compare.
// `lib` is std or cuda::std.
#pragma once

struct Empty {};
struct Plain {
  int a;
  char b;
};
struct Derived final : Plain {};
struct Abstract {
  __device__ virtual void f() = 0;
  __device__ virtual ~Abstract() {}
};
struct MoveOnly {
  MoveOnly(MoveOnly&&) = default;
  MoveOnly& operator=(MoveOnly&&) = default;
};
struct Throwing {
  __device__ Throwing();
  __device__ Throwing(const Throwing&);
  __device__ explicit Throwing(int);
  __device__ Throwing& operator=(const Throwing&);
  __device__ ~Throwing() noexcept(false);
};
struct Undying {
  ~Undying() = delete;
};
struct Functor {
  __device__ long operator()(int) const noexcept;
  __device__ operator int() const;
};
union Either {
  int a;
  float b;
};
enum Loose { loose };
enum class Scoped : short {};

template <class...>
struct List {};
using Types = List<void, const void, decltype(nullptr), bool, char, const volatile signed char,
                   unsigned short, int, const unsigned, long, unsigned long long, wchar_t, char16_t,
                   char32_t, float, const double, int*, int* const volatile, const void*, int&,
                   const int&, int&&, int[3], const int[], int[2][5], int (&)[3], int(int),
                   int (&)(int), int (*)(int) noexcept, int() const, int Plain::*,
                   int (Plain::*)(int) const, Empty, Plain, const Plain&, Derived, Derived*, Plain*,
                   Abstract, MoveOnly, Throwing, Undying, Functor, Either, Loose, const Scoped>;
using Operands = List<void, int, double, int&, const int&, int&&, long&, int[3], int (&)(int),
                      Plain, Plain&, const Derived&, Derived&&, Plain*, Derived*, int Plain::*,
                      int (Plain::*)() const, Functor, Throwing, MoveOnly&>;

template <class... Flags>
constexpr unsigned long long packed(Flags... flags) {
  unsigned long long bits = 0;
  ((bits = bits << 1 | bool(flags)), ...);
  return bits;
}

// A number that differs from type to type, in the same way under every compiler.
template <class Type>
struct Code {
  static constexpr unsigned long long value =
      1 + lib::is_same_v<Type, long> + 2 * lib::is_same_v<Type, unsigned long> +
      4 * lib::is_same_v<Type, char> + 8 * lib::is_signed_v<Type> +
      16 * lib::is_floating_point_v<Type> + 32 * lib::is_function_v<Type> +
      64 * lib::is_same_v<Type, Plain> +
      128 * sizeof(lib::conditional_t<lib::is_object_v<Type>, Type, char>);
};
#define CODE(pattern, inner, salt, ...)                                         \
  template <__VA_ARGS__>                                                        \
  struct Code<pattern> {                                                        \
    static constexpr unsigned long long value = Code<inner>::value * 31 + salt; \
  };
CODE(Type&, Type, 1, class Type)
CODE(Type&&, Type, 2, class Type)
CODE(Type*, Type, 3, class Type)
CODE(const Type, Type, 4, class Type)
CODE(volatile Type, Type, 5, class Type)
CODE(const volatile Type, Type, 6, class Type)
CODE(Type[], Type, 7, class Type)
CODE(const Type[], Type, 8, class Type)
CODE(Type[Length], Type, 9 + Length, class Type, size_t Length)
CODE(const Type[Length], Type, 19 + Length, class Type, size_t Length)
CODE(volatile Type[], Type, 29, class Type)
CODE(const volatile Type[], Type, 30, class Type)
CODE(volatile Type[Length], Type, 31 + Length, class Type, size_t Length)
CODE(const volatile Type[Length], Type, 41 + Length, class Type, size_t Length)

template <class Trait, class = void>
inline constexpr unsigned long long code_of = 0;
template <class Trait>
inline constexpr unsigned long long code_of<Trait, lib::void_t<typename Trait::type>> =
    Code<typename Trait::type>::value;

template <class... Traits>
constexpr unsigned long long codes() {
  unsigned long long sum = 0;
  ((sum = sum * 1000003 + code_of<Traits>), ...);
  return sum;
}

template <class Type, template <class> class... Tests>
inline constexpr unsigned long long tests = packed(Tests<Type>::value...);
template <class Type, template <class> class... Traits>
inline constexpr unsigned long long results = codes<Traits<Type>...>();

template <class Type>
__device__ void describe(Answers& put) {
  using namespace lib;
  put(tests<Type, is_void, is_null_pointer, is_integral, is_floating_point, is_array, is_enum,
            is_union, is_class, is_function, is_pointer, is_lvalue_reference, is_rvalue_reference,
            is_member_object_pointer, is_member_function_pointer, is_fundamental, is_arithmetic,
            is_scalar, is_object, is_compound, is_reference, is_member_pointer, is_const,
            is_volatile, is_signed, is_unsigned, is_empty, is_polymorphic, is_abstract, is_final,
            has_virtual_destructor>);
  put(rank_v<Type> + 10 * extent_v<Type> + 100 * extent_v<Type, 1>);
  put(results<Type, remove_const, remove_volatile, remove_cv, remove_reference, remove_pointer,
              remove_extent, remove_all_extents, decay>);
  put(results<Type, add_const, add_volatile, add_cv, add_pointer, add_lvalue_reference,
              add_rvalue_reference, underlying_type>);
  put(tests<Type, is_destructible, is_nothrow_destructible, is_trivially_destructible, is_swappable,
            is_nothrow_swappable>);
  if constexpr (!is_same_v<Type, const int[]>) {
    put(tests<Type, is_default_constructible, is_copy_constructible, is_move_constructible,
              is_copy_assignable, is_move_assignable, is_nothrow_default_constructible,
              is_nothrow_copy_constructible, is_nothrow_move_constructible,
              is_nothrow_copy_assignable, is_nothrow_move_assignable,
              is_trivially_default_constructible, is_trivially_copy_constructible,
              is_trivially_move_constructible, is_trivially_copy_assignable,
              is_trivially_move_assignable>);
  }
  if constexpr (is_class_v<Type> && !is_same_v<Type, Undying>) {
    put(tests<Type, is_trivially_copyable, is_standard_layout, is_aggregate,
              has_unique_object_representations>);
  }
  if constexpr ((is_integral_v<Type> && !is_same_v<Type, bool>) || is_enum_v<Type>)
    put(results<Type, make_signed, make_unsigned>);
  if constexpr (is_arithmetic_v<Type>) {
    using Limits = numeric_limits<Type>;
    put(packed(Limits::is_specialized, Limits::is_signed, Limits::is_integer, Limits::is_exact,
               Limits::has_infinity, Limits::has_quiet_NaN, Limits::has_signaling_NaN,
               Limits::is_iec559, Limits::is_bounded, Limits::is_modulo));
    put(Limits::digits, Limits::digits10, Limits::max_digits10, Limits::radix, Limits::min_exponent,
        Limits::max_exponent, Limits::min_exponent10, Limits::max_exponent10,
        int(Limits::round_style));
    put(Limits::min(), Limits::max(), Limits::lowest(), Limits::epsilon(), Limits::round_error(),
        Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN(), Limits::signaling_NaN());
  }
}

template <class First, class... Seconds>
__device__ void relate(Answers& put, List<Seconds...>) {
  using namespace lib;
  put(packed(is_convertible_v<First, Seconds>...), packed(is_constructible_v<First, Seconds>...),
      packed(is_nothrow_constructible_v<First, Seconds>...),
      packed(is_assignable_v<First, Seconds>...),
      packed(is_base_of_v<First, remove_reference_t<Seconds>>...),
      packed(is_swappable_with_v<First, Seconds>...), packed(is_invocable_v<First, Seconds>...),
      packed(is_nothrow_invocable_r_v<long, First, Seconds>...),
      packed(is_invocable_r_v<Seconds, First, int>...), codes<invoke_result<First, Seconds>...>(),
      codes<common_type<First, Seconds>...>(), codes<common_type<First, short, Seconds>...>());
#if __cplusplus >= 202002L
  put(codes<common_reference<First, Seconds>...>(),
      packed(is_nothrow_convertible_v<First, Seconds>...));
#endif
}

template <class... Each, class... Firsts>
__device__ void traits(Answers& put, List<Each...>, List<Firsts...> operands) {
  (describe<Each>(put), ...);
  (relate<Firsts>(put, operands), ...);
}
