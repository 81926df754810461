// pair, tuple, array, the functors and <bit>.
#pragma once

struct Counter {
  int total;
  __device__ int add(int x) { return total += x; }
};
// Shows whether it was moved from.
struct Token {
  int id;
  __device__ Token(int id = 0, int more = 0) : id(id + more) {}
  __device__ Token(const Token& other) : id(other.id) {}
  __device__ Token(Token&& other) : id(lib::exchange(other.id, -1)) {}
  __device__ Token& operator=(const Token& other) {
    id = other.id;
    return *this;
  }
  __device__ Token& operator=(Token&& other) {
    id = lib::exchange(other.id, -1);
    return *this;
  }
};
template <class Type>
struct Box {
  Type value;
};
struct Explicit {
  __device__ explicit Explicit(int) {}
};

template <class Left, class Right>
__device__ void compare(Answers& put, const Left& a, const Right& b) {
  put(packed(a == b, a != b, a<b, a> b, a <= b, a >= b));
}

__device__ void containers(Answers& put, int x, int y, int z) {
  using namespace lib;
  compare(put, make_pair(x, y), pair(z, x));
  compare(put, make_tuple(x, y, 0.5), tuple<long, int, float>(z, x, y));
  compare(put, array{x, y, z}, array<int, 3>{z, y});
  compare(put, tuple<>(), make_tuple());
  compare(put, array<int, 0>{}, array<int, 0>{});

  int a = 0, b = 0;
  tie(a, ignore, b) = make_tuple(x, 1.5, y), put(a, b);
  tie(a, b) = make_pair(z, x), put(a, b);
  auto here = tie(a, b), there = tie(x, y);
  swap(here, there), put(a, b, x, y);
  here = there, put(a, b);
  pair<int&, int> half(a, 1), other(z, 2);
  half = other, put(a, half.second);
  make_pair(ref(b), 0).first += 5, put(b);
  auto [first, second] = pair<long, float>(make_pair(x, y));
  const auto [one, two] = tuple(pair(y, z));
  const auto [only] = Counter{z};
  const auto [boxed] = Box<int>{y};
  const auto [left, right] = array{x, boxed};
  put(left, right);
  put(first, second, one, two, only, pair<int, float>().second, get<0>(tuple<int, Token>()),
      get<float>(make_tuple(x, 2.f)), get<int>(make_pair(1.f, y)));

  Token token(x + 1);
  auto joined =
      tuple_cat(make_pair(x, 2.0), tuple<>(), tie(a), array<int, 2>{y, z}, tuple<Token>(token));
  static_assert(is_same_v<decltype(joined), tuple<int, double, int&, int, int, Token>>);
  put(&get<2>(joined) == &a, get<4>(joined), token.id, get<5>(joined).id);
  auto moved = lib::move(joined);
  put(get<5>(joined).id, get<5>(moved).id);
  tuple<Token> taken = forward_as_tuple(lib::move(token));
  put(token.id, get<0>(taken).id);
  tuple<tuple<int>> nested(make_tuple(y)), nested_copy(nested);
  pair<Token, Token> pieces(piecewise_construct, forward_as_tuple(x, y), tuple<>());
  put(get<0>(get<0>(nested_copy)), pieces.first.id, pieces.second.id,
      make_from_tuple<Token>(pair(y, z)).id, apply(minus<>(), array{x, z}));
  pieces = {3, 4}, put(pieces.second.id);
  static_assert(is_constructible_v<tuple<Explicit, int>, int, int> &&
                !is_convertible_v<tuple<int, int>, tuple<Explicit, int>>);
  static_assert(is_constructible_v<pair<Explicit, int>, pair<int, int>> &&
                !is_convertible_v<pair<int, int>, pair<Explicit, int>>);
  static_assert(!is_default_constructible_v<tuple<Explicit>> &&
                !is_constructible_v<tuple<int, int>, int> &&
                !is_copy_constructible_v<tuple<MoveOnly>>);
  static_assert(is_same_v<tuple_element_t<1, const tuple<int, char>>, const char> &&
                tuple_size_v<const array<int, 4>> == 4);
  static_assert(is_same_v<decltype(get<0>(declval<tuple<int&>>())), int&> &&
                is_same_v<make_index_sequence<2>, index_sequence<0, 1>>);

  array<int, 4> row = {x, y, z}, sevens;
  sevens.fill(7), put(row.at(2), row.back(), *row.crbegin(), row.rend()[-1],
                      row.rend() - row.rbegin(), size(row), *prev(end(row), 3));
  swap(row, sevens), put(row.front(), get<1>(sevens), distance(cbegin(row), cend(row)),
                         *next(data(sevens)), empty(row));
  int grid[2][2] = {{x, y}, {z, 1}};
  swap(grid[0], grid[1]), put(grid[0][0], *rbegin(grid[1]), size(grid));

  Counter counter{x};
  put(invoke(&Counter::add, counter, y)), put(invoke(&Counter::add, &counter, z)),
      put(mem_fn(&Counter::add)(ref(counter), 1));
  auto add = [&](int more) { return counter.add(more); };
  put(ref(add)(2)), put(invoke(&Counter::total, cref(counter)), not_fn(less<>())(x, y));
  put(plus<int>()(x, y), minus<>()(x, 0.5), multiplies<>()(x, y), divides<int>()(9, y + 1),
      modulus<>()(9, y + 1), negate<>()(x), bit_not<int>()(x), bit_and<>()(x, y), bit_or<>()(x, y),
      packed(equal_to<>()(x, y), not_equal_to<int>()(x, y), greater_equal<>()(x, y),
             logical_and<>()(x, y), logical_or<>()(x, y), logical_not<>()(x)));
}

template <class Type>
__device__ void bits(Answers& put, Type x, int places) {
#if __cplusplus >= 202002L
  using namespace lib;
  put(popcount(x), countl_zero(x), countl_one(x), countr_zero(x), countr_one(x), has_single_bit(x),
      int(bit_width(x)), bit_floor(x), bit_ceil(Type(x / 2)), rotl(x, places), rotr(x, places),
      bit_cast<unsigned>(float(places)));
  static_assert(popcount(Type(0x70)) == 3 && bit_width(Type(0x70)) == 7 &&
                countr_zero(Type(0)) == 8 * sizeof(Type));
#endif
}
