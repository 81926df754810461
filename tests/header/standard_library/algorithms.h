// Every algorithm on the numbers given, with all that the standard fixes of each result.
#pragma once

__device__ void algorithms(Answers& put, const int* input, int n, int cut) {
  using namespace lib;
  int a[32], b[32], out[64];
  int *const end = a + n, *const mid = a + cut, *const b_end = b + n;
  auto is_odd = [](int x) { return x & 1; };
  auto twice = [](int x) { return 2 * x; };
  auto mix = [](int x, int y) { return (3 * x + y) % 1009; };
  auto show = [&](const int* first, const int* last) {
    unsigned long long sum = last - first;
    while (first != last) sum = sum * 1000003 + *first++;
    put(sum);
  };
  // Each starts from the input.
#define PLACE(...) copy_n(input, n, a), put((__VA_ARGS__) - a)
#define CHANGED(...) copy_n(input, n, a), (__VA_ARGS__), show(a, end)
#define KEPT(...) copy_n(input, n, a), show(a, (__VA_ARGS__))
#define WRITTEN(...) copy_n(input, n, a), show(out, (__VA_ARGS__))
  reverse_copy(input, input + n, b);
  const int few = cut % 3;
  PLACE(find(a, end, 2)), PLACE(find_if(a, end, is_odd)), PLACE(find_if_not(a, end, is_odd));
  PLACE(adjacent_find(a, end)), PLACE(find_first_of(mid, end, b, b + few));
  PLACE(search(a, end, b, b + few)), PLACE(find_end(a, end, b, b + few)),
      PLACE(search_n(a, end, few, 1));
  PLACE(min_element(a, end)), PLACE(max_element(a, end)), PLACE(minmax_element(a, end).first),
      PLACE(minmax_element(a, end, greater<>()).second);
  PLACE(mismatch(a, end, b).first), PLACE(mismatch(a, end, input, input + cut).first);
  PLACE(is_sorted_until(a, end)), PLACE(is_heap_until(a, end)), PLACE(for_each_n(a, cut, twice));
  put(all_of(a, mid, is_odd), any_of(a, mid, is_odd), none_of(a, mid, is_odd), count(a, end, 1),
      count_if(a, end, is_odd));
  put(equal(a, mid, b), equal(a, end, input, input + cut), equal(a, mid, b, less_equal<int>()),
      is_partitioned(a, end, is_odd));
  put(lexicographical_compare(a, mid, b, b_end), is_permutation(a, mid, b),
      is_permutation(a, end, b, b + cut), is_sorted(a, mid), is_heap(a, mid));
  put(min({n, cut, 3}), max({n, cut, 3}, greater<>()), clamp(cut, 5, 2, greater<>()),
      minmax({n, 4, cut}).second, minmax(n, few).first);

  CHANGED(fill(a, mid, 7)), CHANGED(fill_n(a, cut, 7)), CHANGED(iota(mid, end, -2)),
      CHANGED(for_each(a, mid, [](int& x) { x = -x; }));
  CHANGED(generate(a, mid, [i = 0]() mutable { return i += 3; })),
      CHANGED(generate_n(a, cut, [] { return 9; }));
  CHANGED(replace(a, end, 1, 8)), CHANGED(reverse(a, mid)),
      CHANGED(swap_ranges(a, a + cut / 2, end - cut / 2));
  CHANGED(put(rotate(a, mid, end) - a)), CHANGED(copy_backward(a, mid, end)),
      CHANGED(move_backward(a, mid, end)), CHANGED(move(b, b + cut, a));
  CHANGED(put(next_permutation(a, mid))), CHANGED(put(prev_permutation(a, end)));
  CHANGED(sort(a, end)), CHANGED(sort(make_reverse_iterator(end), make_reverse_iterator(a))),
      CHANGED(sort(a, mid, greater<int>()));
  CHANGED(make_heap(a, end), put(is_heap(a, end)), sort_heap(a, end));
  CHANGED(partial_sort(a, mid, end), sort(mid, end));
  CHANGED(nth_element(a, mid, end), sort(a, mid), sort(mid + (mid != end), end));
  CHANGED(put(partition(a, end, is_odd) - a),
          put(is_partitioned(a, end, is_odd), partition_point(a, end, is_odd) - a), sort(a, end));
  CHANGED(exclusive_scan(a, end, a, 5)), CHANGED(inclusive_scan(a, end, a)),
      CHANGED(adjacent_difference(a, end, a));
  KEPT(remove(a, end, 1)), KEPT(unique(a, end));
  WRITTEN(transform(a, end, out, twice)), WRITTEN(transform(a, end, b, out, mix)),
      WRITTEN(copy_if(a, end, out, is_odd));
  WRITTEN(remove_copy(a, end, out, 2)), WRITTEN(replace_copy(a, end, out, 2, 9)),
      WRITTEN(unique_copy(a, end, out));
  WRITTEN(rotate_copy(a, mid, end, out)), WRITTEN(partial_sort_copy(a, end, out, out + cut + few));
  WRITTEN(partition_copy(a, end, out + 32, out, is_odd).second),
      WRITTEN(partial_sum(a, end, out, mix));
  WRITTEN(inclusive_scan(a, end, out, plus<>(), 4)),
      WRITTEN(transform_exclusive_scan(a, end, out, 1, plus<>(), twice));
  WRITTEN(transform_inclusive_scan(a, end, out, plus<>(), twice));
  put(accumulate(a, end, 0.5), accumulate(a, end, 1, mix), reduce(a, end),
      reduce(a, end, 0, bit_xor<>()), inner_product(a, end, b, 2), transform_reduce(a, end, b, 2),
      transform_reduce(a, end, 0, plus<>(), twice), gcd(-6 * n, 4u * cut), lcm(n, -cut));
#if __cplusplus >= 202002L
  KEPT(shift_left(a, end, cut + few));
  copy_n(input, n, a), show(shift_right(a, end, cut + few), end);
  put(midpoint(-n, cut), midpoint(2147483647, n), midpoint(3e38f, 1e37f * n), cmp_less(cut - 3, 2u),
      cmp_equal(-1, ~0u), in_range<unsigned char>(cut * 30 - 40));
#endif

  copy_n(input, n, a);
  for (int* last = a; last != end;) push_heap(a, ++last);
  for (int* last = end; last != mid; --last) pop_heap(a, last);
  sort(a, mid), show(a, end), sort(b, b + cut);
  put(lower_bound(a, end, few) - a, upper_bound(a, end, few) - a, equal_range(a, end, 2).second - a,
      binary_search(a, end, cut), includes(a, end, b, b + cut), includes(mid, end, b, b + few));
  show(out, merge(mid, end, b, b + cut, out)), show(out, set_union(mid, end, b, b + cut, out));
  show(out, set_intersection(mid, end, b, b + cut, out)),
      show(out, set_difference(mid, end, b, b + cut, out));
  show(out, set_symmetric_difference(mid, end, b, b + cut, out));
}
